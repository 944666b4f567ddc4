//! Writes the impl: a description of the fields, and a way to reach each one.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Member, Type, ext::IdentExt, spanned::Spanned};

use crate::{
    attributes::Kind,
    image_type::image_type,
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

    let text = name.unraw().to_string();
    let listing = match generics.params.is_empty() {
        true => quote!(Plain { id: ::core::any::TypeId::of::<#name>(), name: #text }),
        false => quote!(Generic { module: ::core::module_path!(), name: #text }),
    };

    quote! {
        #private::inventory::submit!(#private::Derived::#listing);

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
    let Bound { binding, ty, .. } = bound;
    let (index, flags) = (binding.index, &binding.flags);
    let name = bound
        .field
        .as_ref()
        .map_or(quote!(#ty).to_string(), |field| name_of(&field.member));

    // Spanned so that a type that cannot be bound is reported where the user wrote it.
    let codec = match binding.kind {
        Kind::Uniform if bound.field.is_none() => {
            quote_spanned!(ty.span()=> ::bevy_compute::__private::Codec::converted::<Self, #ty>())
        }
        Kind::Uniform => {
            quote_spanned!(ty.span()=> ::bevy_compute::__private::Codec::uniform::<#ty>())
        }
        Kind::Storage if flags.has("append") => {
            quote_spanned!(ty.span()=> <#ty as ::bevy_compute::__private::pick::AppendField>::codec())
        }
        Kind::Storage => quote_spanned! {ty.span()=>
            (&&&&&&::bevy_compute::__private::pick::Pick::<#ty>::NEW).storage_codec()
        },
        Kind::Texture | Kind::StorageTexture | Kind::Sampler => {
            quote_spanned!(ty.span()=> ::bevy_compute::__private::Codec::image::<#ty>())
        }
    };
    let kind = match binding.kind {
        Kind::Uniform => quote!(Uniform),
        Kind::Storage => quote!(Storage),
        Kind::Texture => quote!(Texture),
        Kind::StorageTexture => quote!(StorageTexture),
        Kind::Sampler => quote!(Sampler),
    };

    let [len_of, counter] = ["len", "append"].map(|flag| match job.named_by(bound, flag) {
        Some((position, _)) => quote!(::core::option::Option::Some(#position)),
        None => quote!(::core::option::Option::None),
    });
    let [read_only, staging, clear, dispatch] =
        ["read_only", "staging", "clear", "dispatch"].map(|flag| flags.has(flag));
    let declaration = if binding.kind.is_image() {
        let ty = image_type(binding);
        quote!(::bevy_compute::__private::Declaration::Image(#ty))
    } else {
        let is_atomic = flags.has("atomic");
        quote!((&&::bevy_compute::__private::pick::Pick::<#ty>::NEW).declaration(#is_atomic))
    };
    let type_checks = type_checks(job, bound);

    quote! {{
        #type_checks
        ::bevy_compute::__private::FieldInfo {
            name: ::core::convert::From::from(#name),
            binding: ::core::option::Option::Some(#index),
            codec: #codec,
            declaration: #declaration,
            flags: ::bevy_compute::__private::Flags {
                kind: ::bevy_compute::__private::Kind::#kind,
                read_only: #read_only,
                staging: #staging,
                clear: #clear,
                dispatch: #dispatch,
                len_of: #len_of,
                counter: #counter,
            },
        }
    }}
}

/// What only the compiler knows: that flags are on, and name, fields of the right types.
fn type_checks(job: &Job, bound: &Bound) -> TokenStream {
    let check = |function: &str, ty: &Type, span: Span| {
        let function = Ident::new(function, span);
        // The type is written where the mistake is, so that the error points there.
        let ty = ty.to_token_stream().into_iter().map(|mut token| {
            token.set_span(token.span().located_at(span));
            token
        });
        quote_spanned!(span=> ::bevy_compute::__private::pick::#function(::core::marker::PhantomData::<#(#ty)*>);)
    };
    let is_storage = |bound: &Bound| bound.binding.kind == Kind::Storage;
    let flags = &bound.binding.flags;
    let mut checks = TokenStream::new();
    if !is_storage(bound) {
        return checks;
    }
    for (flag, function) in [("dispatch", "is_array"), ("len", "is_vec")] {
        checks.extend(
            flags
                .get(flag)
                .map(|flag| check(function, &bound.ty, flag.name.span())),
        );
    }
    for (flag, function) in [("len", "is_array"), ("append", "is_counter")] {
        let named = job
            .named_by(bound, flag)
            .filter(|(_, named)| is_storage(named));
        checks.extend(named.map(|(_, named)| check(function, &named.ty, flags.field(flag).span())));
    }
    checks
}

/// The constant that names a field. Uniforms and samplers have nothing on the GPU to name.
fn constant(position: usize, bound: &Bound) -> Option<TokenStream> {
    let is_named = !matches!(bound.binding.kind, Kind::Uniform | Kind::Sampler);
    let field = bound.field.as_ref().filter(|_| is_named)?;
    let (member, visibility, ty) = (&field.member, field.visibility, &bound.ty);
    let name = name_of(member);
    let constant = match member {
        Member::Named(ident) => Ident::new(&name.to_uppercase(), ident.span()),
        Member::Unnamed(_) => format_ident!("FIELD_{name}"),
    };
    let copy_src = bound
        .binding
        .flags
        .has("copy_src")
        .then(|| quote!(::bevy_compute::CopySrc));
    let doc = format!("Names the `{name}` field.");
    Some(quote! {
        #[doc = #doc]
        #visibility const #constant: ::bevy_compute::Field<Self, #ty, #copy_src> =
            ::bevy_compute::Field::new(#position, |job| &job.#member);
    })
}
