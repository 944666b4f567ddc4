//! The struct as the later stages see it: a list of what it binds.

use syn::{Data, DeriveInput, Member, Type, Visibility, ext::IdentExt};

use crate::{
    attributes::{self, Binding},
    errors::Errors,
};

pub struct Job<'a> {
    pub input: &'a DeriveInput,
    pub bound: Vec<Bound<'a>>,
}

pub struct Bound<'a> {
    pub binding: Binding,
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
        let converted = attributes::parse_struct(&input.attrs, errors).into_iter();
        let mut bound: Vec<_> = converted
            .map(|(binding, ty)| Bound {
                binding,
                ty,
                field: None,
            })
            .collect();

        let Data::Struct(data) = &input.data else {
            errors.at(
                &input.ident,
                "`AsComputeBindGroup` is for structs; make this a struct",
            );
            return Self { input, bound };
        };
        for (field, member) in data.fields.iter().zip(data.fields.members()) {
            bound.extend(
                attributes::parse_field(&field.attrs, errors)
                    .into_iter()
                    .map(|binding| Bound {
                        binding,
                        ty: field.ty.clone(),
                        field: Some(Field {
                            member: member.clone(),
                            visibility: &field.vis,
                        }),
                    }),
            );
        }
        Self { input, bound }
    }

    /// The position and binding of the field that a `flag` of `bound` names.
    pub fn named_by(&self, bound: &Bound, flag: &str) -> Option<(usize, &Bound<'a>)> {
        let name = name_of(bound.binding.flags.field(flag)?);
        let is_named = |other: &Bound| {
            other
                .field
                .as_ref()
                .is_some_and(|field| name_of(&field.member) == name)
        };
        self.bound
            .iter()
            .enumerate()
            .find(|(_, other)| is_named(other))
    }
}

pub fn name_of(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}
