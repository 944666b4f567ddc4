//! The struct as the later stages see it: a list of what it binds.

use syn::{Data, DeriveInput, Member, Type, Visibility, ext::IdentExt};

use crate::{
    attributes::{self, Binding, Flags},
    errors::Errors,
};

pub struct Job<'a> {
    pub input: &'a DeriveInput,
    pub bound: Vec<Bound<'a>>,
}

pub struct Bound<'a> {
    pub binding: Binding,
    pub flags: Flags,
    pub ty: Type,
    /// `None` for `#[uniform(N, T)]`, which converts the whole struct.
    pub field: Option<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub visibility: &'a Visibility,
}

impl<'a> Job<'a> {
    pub fn gather(input: &'a DeriveInput, errors: &mut Errors) -> Self {
        let mut bound: Vec<_> = attributes::parse_struct(&input.attrs, errors)
            .into_iter()
            .map(|(binding, ty)| Bound {
                binding,
                flags: Flags::default(),
                ty,
                field: None,
            })
            .collect();

        let Data::Struct(data) = &input.data else {
            let message = "`AsComputeBindGroup` is for structs; make this a struct";
            errors.at(&input.ident, message);
            return Self { input, bound };
        };
        for (field, member) in data.fields.iter().zip(data.fields.members()) {
            if let Some((binding, flags)) = attributes::parse_field(&field.attrs, errors) {
                bound.push(Bound {
                    binding,
                    flags,
                    ty: field.ty.clone(),
                    field: Some(Field {
                        member,
                        visibility: &field.vis,
                    }),
                });
            }
        }
        Self { input, bound }
    }

    pub fn position_of(&self, member: &Member) -> Option<usize> {
        self.bound.iter().position(|bound| {
            let field = bound.field.as_ref();
            field.is_some_and(|field| name_of(&field.member) == name_of(member))
        })
    }
}

pub fn name_of(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}
