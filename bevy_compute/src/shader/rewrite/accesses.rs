//! Confines one function's buffer accesses to its own job's data.
//!
//! A load through an index past the end of an array, vector or matrix gives zero, and a store or
//! atomic is skipped. Where wgpu keeps it within the buffer, the load is still made and its value
//! dropped. That takes fewer instructions than moving the index.

use bevy::platform::collections::HashMap;
use naga::{
    ArraySize, AtomicFunction, BinaryOperator, Block, Expression, Function, GlobalVariable, Handle,
    Literal, LocalVariable, MathFunction, Module, Range, ScalarKind, Span, Statement, Type,
    TypeInner,
    proc::{IndexableLength, TypeResolution},
    valid::FunctionInfo,
};

use super::{argument, table::JobWord};

type Expr = Handle<Expression>;

/// A bound variable's place in the job argument.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub position: usize,
    /// Whether the variable was made into an array with an element for each job.
    pub arrayed: bool,
}

pub(super) type Columns = HashMap<Handle<GlobalVariable>, Column>;

/// A pointer into a bound variable.
#[derive(Clone)]
struct Pointer {
    column: usize,
    /// One for each index on the way to it.
    in_range: Vec<Check>,
}

/// What says that an index is in range. These are operands of the pointer, so in scope where it is.
#[derive(Clone, Copy)]
enum Check {
    Unclamped { index: Expr, clamped: Expr },
    BelowLength { index: Expr },
}

pub(super) struct Accesses<'a> {
    function: &'a mut Function,
    /// Types as they were before any edit.
    info: &'a FunctionInfo,
    original: &'a Module,
    columns: &'a Columns,
    has_robust_buffers: bool,
    job: Expr,
    original_len: usize,
    pointers: HashMap<Expr, Pointer>,
    /// What must be evaluated when the function starts.
    prologue: Block,
}

impl<'a> Accesses<'a> {
    /// Gives the function its job argument.
    pub fn new(
        function: &'a mut Function,
        info: &'a FunctionInfo,
        original: &'a Module,
        columns: &'a Columns,
        job_type: Handle<Type>,
        has_robust_buffers: bool,
    ) -> Self {
        let original_len = function.expressions.len();
        let job = Expression::FunctionArgument(function.arguments.len() as u32);
        function.arguments.push(argument(job_type));
        Self {
            job: function.expressions.append(job, Span::UNDEFINED),
            function,
            info,
            original,
            columns,
            has_robust_buffers,
            original_len,
            pointers: HashMap::default(),
            prologue: Block::new(),
        }
    }

    pub fn rewrite(mut self) {
        let expressions = self.function.expressions.iter().take(self.original_len);
        for handle in expressions.map(|(handle, _)| handle).collect::<Vec<_>>() {
            self.rewrite_expression(handle);
        }
        let mut body = std::mem::take(&mut self.function.body);
        self.rewrite_block(&mut body);
        self.prologue.append(&mut body);
        self.function.body = self.prologue;
    }

    // New expressions are operands of the one they replace and of no other, so linking emits them
    // together with it.
    fn rewrite_expression(&mut self, handle: Expr) {
        match self.function.expressions[handle] {
            Expression::GlobalVariable(variable) => {
                let Some(&Column { position, arrayed }) = self.columns.get(&variable) else {
                    return;
                };
                let in_range = Vec::new();
                self.pointers.insert(
                    handle,
                    Pointer {
                        column: position,
                        in_range,
                    },
                );
                if arrayed {
                    let base = self.add(Expression::GlobalVariable(variable));
                    let index = self.word(JobWord::Start, position);
                    self.function.expressions[handle] = Expression::Access { base, index };
                    self.prologue.push(emit(handle), Span::UNDEFINED);
                }
            }
            Expression::Access { base, index } if self.pointers.contains_key(&base) => {
                let index = self.unsigned(index);
                self.confine(handle, base, index);
            }
            Expression::AccessIndex { base, index } => {
                let Some(pointer) = self.pointers.get(&base).cloned() else {
                    return;
                };
                if let Some(IndexableLength::Dynamic) = self.length_of(base) {
                    let index = self.literal(index);
                    self.confine(handle, base, index);
                } else {
                    self.pointers.insert(handle, pointer);
                }
            }
            Expression::Load { pointer } => {
                if let Some(condition) = self.is_in_range(pointer) {
                    let loaded = self.add(Expression::Load { pointer });
                    let info = self.info;
                    self.function.expressions[handle] =
                        self.or_zero(condition, loaded, &info[handle].ty);
                }
            }
            Expression::ArrayLength(array) => {
                if let Some(pointer) = self.pointers.get(&array) {
                    let index = JobWord::Len.of(pointer.column);
                    let base = self.job;
                    self.function.expressions[handle] = Expression::AccessIndex { base, index };
                }
            }
            _ => {}
        }
    }

    /// Makes `handle` the element `index` of `base`, and notes whether that is in range.
    fn confine(&mut self, handle: Expr, base: Expr, index: Expr) {
        let mut pointer = self.pointers[&base].clone();
        let (in_range, index) = if let Some(IndexableLength::Known(len)) = self.length_of(base) {
            let last = self.literal(len - 1);
            let clamped = self.add(Expression::Math {
                fun: MathFunction::Min,
                arg: index,
                arg1: Some(last),
                arg2: None,
                arg3: None,
            });
            (Check::Unclamped { index, clamped }, clamped)
        } else {
            let start = self.word(JobWord::Start, pointer.column);
            let mut offset = index;
            if !self.has_robust_buffers {
                // Even an empty array has an element of its own to point at.
                let len = self.word(JobWord::Len, pointer.column);
                let (condition, reject) = (
                    self.binary(BinaryOperator::Less, index, len),
                    self.literal(0),
                );
                offset = self.add(Expression::Select {
                    condition,
                    accept: index,
                    reject,
                });
            }
            (
                Check::BelowLength { index },
                self.binary(BinaryOperator::Add, start, offset),
            )
        };
        self.function.expressions[handle] = Expression::Access { base, index };
        pointer.in_range.push(in_range);
        self.pointers.insert(handle, pointer);
    }

    /// `value` if `condition` holds and zero if not. WGSL selects only scalars and vectors, so other
    /// types go part by part.
    fn or_zero(&mut self, condition: Expr, value: Expr, ty: &TypeResolution) -> Expression {
        let part = |ty| TypeResolution::Handle(ty);
        let parts = match (ty.handle(), ty.inner_with(&self.original.types)) {
            (Some(ty), TypeInner::Struct { members, .. }) => {
                (ty, members.iter().map(|m| part(m.ty)).collect())
            }
            (
                Some(ty),
                &TypeInner::Array {
                    base,
                    size: ArraySize::Constant(len),
                    ..
                },
            ) => (ty, vec![part(base); len.get() as usize]),
            (
                Some(ty),
                &TypeInner::Matrix {
                    columns,
                    rows,
                    scalar,
                },
            ) => (
                ty,
                vec![
                    TypeResolution::Value(TypeInner::Vector { size: rows, scalar });
                    columns as usize
                ],
            ),
            (_, inner) => {
                let zero = inner
                    .scalar()
                    .and_then(Literal::zero)
                    .unwrap_or(Literal::U32(0));
                let mut reject = self.add(Expression::Literal(zero));
                if let TypeInner::Vector { size, .. } = *inner {
                    reject = self.add(Expression::Splat {
                        size,
                        value: reject,
                    });
                }
                return Expression::Select {
                    condition,
                    accept: value,
                    reject,
                };
            }
        };
        let (ty, parts): (_, Vec<_>) = parts;
        let components = (0..).zip(parts).map(|(index, ty)| {
            let part = self.add(Expression::AccessIndex { base: value, index });
            let part = self.or_zero(condition, part, &ty);
            self.add(part)
        });
        Expression::Compose {
            ty,
            components: components.collect(),
        }
    }

    fn rewrite_block(&mut self, block: &mut Block) {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            match &mut statement {
                Statement::Block(inner) => self.rewrite_block(inner),
                Statement::If {
                    accept: first,
                    reject: second,
                    ..
                }
                | Statement::Loop {
                    body: first,
                    continuing: second,
                    ..
                } => {
                    self.rewrite_block(first);
                    self.rewrite_block(second);
                }
                Statement::Switch { cases, .. } => {
                    cases
                        .iter_mut()
                        .for_each(|case| self.rewrite_block(&mut case.body));
                }
                Statement::Call { arguments, .. } => arguments.push(self.job),
                Statement::Store { pointer, .. } | Statement::Atomic { pointer, .. } => {
                    if let Some(condition) = self.is_in_range(*pointer) {
                        block.push(emit(condition), span);
                        block.append(&mut self.only_if(condition, statement));
                        continue;
                    }
                }
                _ => {}
            }
            block.push(statement, span);
        }
    }

    /// A new expression for whether `pointer` is in range, unless it always is.
    fn is_in_range(&mut self, pointer: Expr) -> Option<Expr> {
        let Pointer { column, in_range } = self.pointers.get(&pointer)?.clone();
        // One pointer can be used in several blocks, so each use gets its own expressions.
        let checks = in_range.into_iter().map(|check| match check {
            Check::Unclamped { index, clamped } => {
                self.binary(BinaryOperator::Equal, clamped, index)
            }
            Check::BelowLength { index } => {
                let len = self.word(JobWord::Len, column);
                self.binary(BinaryOperator::Less, index, len)
            }
        });
        let checks: Vec<_> = checks.collect();
        checks
            .into_iter()
            .reduce(|all, check| self.binary(BinaryOperator::LogicalAnd, all, check))
    }

    /// Runs a store or atomic only if `condition` holds. A skipped atomic returns zero, except that
    /// a compare-exchange says that it succeeded, or a loop that retries it would never end.
    fn only_if(&mut self, condition: Expr, mut statement: Statement) -> Block {
        let [mut after, mut otherwise, mut finally] = [(); 3].map(|()| Vec::new());
        if let Statement::Atomic {
            result: Some(result),
            fun,
            ..
        } = &mut statement
            && let Expression::AtomicResult { ty, comparison } = self.function.expressions[*result]
        {
            // A result is only in scope in its own block, so it leaves through variables.
            let old = std::mem::replace(
                result,
                self.add(Expression::AtomicResult { ty, comparison }),
            );
            let mut through = |this: &mut Self, ty, value, fallback| {
                let variable = this.function.local_variables.append(
                    LocalVariable {
                        name: None,
                        ty,
                        init: None,
                    },
                    Span::UNDEFINED,
                );
                let pointer = this.add(Expression::LocalVariable(variable));
                after.push(Statement::Store { pointer, value });
                otherwise.push(Statement::Store {
                    pointer,
                    value: fallback,
                });
                Expression::Load { pointer }
            };
            self.function.expressions[old] = match (*fun, &self.original.types[ty].inner) {
                // WGSL has no name for this struct, so its members go one by one.
                (
                    AtomicFunction::Exchange {
                        compare: Some(expected),
                    },
                    TypeInner::Struct { members, .. },
                ) => {
                    let fallbacks = [expected, self.add(Expression::Literal(Literal::Bool(true)))];
                    let parts = [0, 1].map(|index| {
                        self.add(Expression::AccessIndex {
                            base: *result,
                            index,
                        })
                    });
                    let loads = [0, 1].map(|index| {
                        through(self, members[index].ty, parts[index], fallbacks[index])
                    });
                    after.splice(..0, parts.map(emit));
                    self.function.named_expressions.shift_remove(&old);
                    for (_, expression) in self.function.expressions.iter_mut() {
                        if let Expression::AccessIndex { base, index } = *expression
                            && base == old
                        {
                            expression.clone_from(&loads[index as usize]);
                        }
                    }
                    Expression::Compose {
                        ty,
                        components: loads.map(|load| self.add(load)).into(),
                    }
                }
                _ => {
                    let zero = self.add(Expression::ZeroValue(ty));
                    through(self, ty, *result, zero)
                }
            };
            finally.push(emit(old));
        }
        after.insert(0, statement);
        finally.insert(
            0,
            Statement::If {
                condition,
                accept: after.into(),
                reject: otherwise.into(),
            },
        );
        finally.into()
    }

    fn length_of(&self, pointer: Expr) -> Option<IndexableLength> {
        let ty = self.info[pointer].ty.inner_with(&self.original.types);
        ty.indexable_length(self.original).ok()
    }

    /// Negative indices become large ones, which are out of range too.
    fn unsigned(&mut self, index: Expr) -> Expr {
        let ty = self.info[index].ty.inner_with(&self.original.types);
        if ty.scalar() == Some(naga::Scalar::U32) {
            return index;
        }
        self.add(Expression::As {
            expr: index,
            kind: ScalarKind::Uint,
            convert: Some(4),
        })
    }

    fn word(&mut self, word: JobWord, column: usize) -> Expr {
        self.add(Expression::AccessIndex {
            base: self.job,
            index: word.of(column),
        })
    }

    fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        self.add(Expression::Binary { op, left, right })
    }

    fn literal(&mut self, value: u32) -> Expr {
        self.add(Expression::Literal(Literal::U32(value)))
    }

    fn add(&mut self, expression: Expression) -> Expr {
        self.function
            .expressions
            .append(expression, Span::UNDEFINED)
    }
}

pub(super) fn emit(expression: Expr) -> Statement {
    Statement::Emit(Range::new_from_bounds(expression, expression))
}
