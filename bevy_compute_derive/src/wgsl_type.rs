//! The `WgslType` derive, which names a struct's members. encase knows where they are.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Data, DeriveInput, Error, Field, Fields, ext::IdentExt, parse_quote, spanned::Spanned};

pub fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(syn::DataStruct {
        fields: Fields::Named(fields),
        ..
    }) = &input.data
    else {
        return Err(Error::new_spanned(
            &input.ident,
            "`WgslType` is for structs with named fields",
        ));
    };
    let members = fields
        .named
        .iter()
        .enumerate()
        .map(member)
        .collect::<syn::Result<Vec<_>>>()?;
    for parameter in input.generics.type_params_mut() {
        parameter
            .bounds
            .push(parse_quote!(::bevy_compute::WgslType));
        parameter
            .bounds
            .push(parse_quote!(::bevy_compute::ShaderValue));
    }
    let (ident, name) = (&input.ident, input.ident.unraw().to_string());
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::bevy_compute::WgslType for #ident #type_generics #where_clause {
            fn write(_: bool, structs: &mut ::bevy_compute::__private::Structs) -> ::bevy_compute::__private::Written {
                let size = <Self as ::bevy_compute::__private::ShaderType>::min_size().get() as usize;
                let members = ::core::convert::From::from([#(#members),*]);
                structs.declare::<Self>(#name, size, members)
            }
        }
    })
}

fn member((index, field): (usize, &Field)) -> syn::Result<TokenStream> {
    let mut is_atomic = false;
    for attribute in field
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("wgsl"))
    {
        attribute.parse_nested_meta(|meta| {
            is_atomic = meta.path.is_ident("atomic");
            is_atomic
                .then_some(())
                .ok_or_else(|| meta.error("write `#[wgsl(atomic)]`"))
        })?;
    }
    let (ty, name) = (
        &field.ty,
        field.ident.as_ref().map(|name| name.unraw().to_string()),
    );
    Ok(quote_spanned! {ty.span()=> (
        #name,
        <Self as ::bevy_compute::__private::ShaderType>::METADATA.offset(#index) as usize,
        <#ty as ::bevy_compute::WgslType>::write(#is_atomic, structs),
    )})
}
