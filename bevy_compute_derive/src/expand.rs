//! Writes the impl: a description of the fields, and a way to reach each one.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Member, spanned::Spanned};

use crate::{
    attributes::Space,
    model::{Bound, Job, name_of},
};

pub fn expand(job: &Job) -> TokenStream {
    let name = &job.input.ident;
    let generics = &job.input.generics;
    if generics.lifetimes().next().is_some() {
        return TokenStream::new();
    }
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let predicates = where_clause.into_iter().flat_map(|c| &c.predicates);
    let private = quote!(::bevy_compute::__private);

    let descriptions = job.bound.iter().map(|bound| describe(job, bound));
    let (positions, members): (Vec<usize>, Vec<&Member>) = (job.bound.iter().enumerate())
        .filter_map(|(position, bound)| Some((position, &bound.field.as_ref()?.member)))
        .unzip();
    let constants = (job.bound.iter().enumerate()).map(|(position, b)| constant(position, b));

    quote! {
        #[automatically_derived]
        impl #impl_generics ::bevy_compute::AsComputeBindGroup for #name #type_generics
        where
            #(#predicates,)*
            Self: ::core::marker::Send + ::core::marker::Sync + 'static,
        {
            fn describe() -> #private::Vec<#private::FieldInfo> {
                #[allow(unused_imports)]
                use #private::pick::*;
                ::core::convert::From::from([#(#descriptions),*])
            }

            fn field(&self, position: usize) -> &dyn ::core::any::Any {
                match position {
                    #(#positions => &self.#members,)*
                    _ => self,
                }
            }

            fn field_mut(&mut self, position: usize) -> &mut dyn ::core::any::Any {
                match position {
                    #(#positions => &mut self.#members,)*
                    _ => self,
                }
            }
        }

        #[allow(dead_code)]
        impl #impl_generics #name #type_generics #where_clause {
            #(#constants)*
        }
    }
}

fn describe(job: &Job, bound: &Bound) -> TokenStream {
    let Bound { flags, ty, .. } = bound;
    let index = bound.binding.index;
    let uniform = bound.binding.space == Space::Uniform;

    // Spanned so that a type that cannot be bound is reported where the user wrote it.
    let (name, codec) = match &bound.field {
        None => (
            quote!(#ty).to_string(),
            quote_spanned!(ty.span()=> ::bevy_compute::__private::Codec::converted::<Self, #ty>()),
        ),
        Some(field) if uniform => (
            name_of(&field.member),
            quote_spanned!(ty.span()=> ::bevy_compute::__private::Codec::uniform::<#ty>()),
        ),
        Some(field) => (
            name_of(&field.member),
            quote_spanned! {ty.span()=>
                (&&&&&&::bevy_compute::__private::pick::Pick::<#ty>::NEW).storage_codec()
            },
        ),
    };

    let source = flags.len_of.as_ref().and_then(|m| job.position_of(m));
    let len_of = match source {
        Some(position) => quote!(::core::option::Option::Some(#position)),
        None => quote!(::core::option::Option::None),
    };
    let type_checks = type_checks(bound, source.map(|position| &job.bound[position]));
    let [read_only, staging, clear, dispatch] = [
        &flags.read_only,
        &flags.staging,
        &flags.clear,
        &flags.dispatch,
    ]
    .map(Option::is_some);

    quote! {{
        #type_checks
        ::bevy_compute::__private::FieldInfo {
            name: #name,
            binding: #index,
            codec: #codec,
            flags: ::bevy_compute::__private::Flags {
                uniform: #uniform,
                read_only: #read_only,
                staging: #staging,
                clear: #clear,
                dispatch: #dispatch,
                len_of: #len_of,
            },
        }
    }}
}

/// What only the compiler knows: that `dispatch` and `len` are given arrays.
fn type_checks(bound: &Bound, len_source: Option<&Bound>) -> TokenStream {
    let mut checks = TokenStream::new();
    let is_storage = |bound: &Bound| bound.binding.space == Space::Storage;
    if !is_storage(bound) {
        return checks;
    }
    let ty = &bound.ty;
    if let Some(flag) = &bound.flags.dispatch {
        checks.extend(quote_spanned! {flag.span()=>
            ::bevy_compute::__private::is_array(::core::marker::PhantomData::<#ty>);
        });
    }
    if let (Some(member), Some(source)) = (&bound.flags.len_of, len_source) {
        checks.extend(quote_spanned! {bound.flags.len.span()=>
            ::bevy_compute::__private::is_vec(::core::marker::PhantomData::<#ty>);
        });
        if is_storage(source) {
            let source = &source.ty;
            checks.extend(quote_spanned! {member.span()=>
                ::bevy_compute::__private::is_array(::core::marker::PhantomData::<#source>);
            });
        }
    }
    checks
}

/// The constant that names a storage field. A uniform has nothing on the GPU to ask about.
fn constant(position: usize, bound: &Bound) -> Option<TokenStream> {
    let field = (bound.field.as_ref()).filter(|_| bound.binding.space == Space::Storage)?;
    let (member, visibility, ty) = (&field.member, field.visibility, &bound.ty);
    let name = name_of(member);
    let constant = match member {
        Member::Named(ident) => Ident::new(&name.to_uppercase(), ident.span()),
        Member::Unnamed(_) => format_ident!("FIELD_{name}"),
    };
    let doc = format!("Names the `{name}` field.");
    Some(quote! {
        #[doc = #doc]
        #visibility const #constant: ::bevy_compute::Field<Self, #ty> =
            ::bevy_compute::Field::new(#position, |job| &job.#member);
    })
}
