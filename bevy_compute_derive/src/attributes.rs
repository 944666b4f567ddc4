//! Parses the attributes of one field, or of the struct itself.

use proc_macro2::TokenTree;
use syn::{
    Attribute, Error, Ident, LitInt, Member, Meta, Token, Type, parenthesized, parse::ParseStream,
    token::Paren,
};

use crate::errors::Errors;

const UNIFORM: &str = "uniform";
const STORAGE: &str = "storage";
const STANDALONE_FLAGS: [&str; 2] = ["staging", "copy_src"];
const IMAGE_BINDINGS: [&str; 3] = ["texture", "storage_texture", "sampler"];

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Uniform,
    Storage,
}

/// The `N` of `#[uniform(N)]` or `#[storage(N)]`.
pub struct Binding {
    pub space: Space,
    pub index: u32,
    pub token: LitInt,
}

/// Each flag keeps the token that set it, for errors to point at.
#[derive(Default)]
pub struct Flags {
    pub read_only: Option<Ident>,
    pub staging: Option<Ident>,
    pub copy_src: Option<Ident>,
    pub clear: Option<Ident>,
    pub dispatch: Option<Ident>,
    pub len: Option<Ident>,
    pub len_of: Option<Member>,
}

impl Flags {
    pub fn tokens(&self) -> impl Iterator<Item = &Ident> {
        [
            &self.read_only,
            &self.staging,
            &self.copy_src,
            &self.clear,
            &self.dispatch,
            &self.len,
        ]
        .into_iter()
        .flatten()
    }

    fn set(&mut self, flag: Ident) -> syn::Result<()> {
        let slot = match flag.to_string().as_str() {
            "read_only" => &mut self.read_only,
            "staging" => &mut self.staging,
            "copy_src" => &mut self.copy_src,
            "clear" => &mut self.clear,
            "dispatch" => &mut self.dispatch,
            "len" => &mut self.len,
            _ => {
                let message = format!(
                    "unknown flag `{flag}`; write `read_only`, `staging`, `copy_src`, `clear`, \
                     `dispatch` or `len = field`"
                );
                return Err(Error::new_spanned(flag, message));
            }
        };
        if slot.is_some() {
            let message = format!("`{flag}` is given twice; remove one");
            return Err(Error::new_spanned(flag, message));
        }
        *slot = Some(flag);
        Ok(())
    }

    fn parse_one(&mut self, input: ParseStream) -> syn::Result<()> {
        let flag: Ident = input
            .parse()
            .map_err(|error| Error::new(error.span(), "expected a flag, such as `staging`"))?;
        if flag == "visibility" {
            return parse_visibility(&flag, input);
        }
        if flag == "len" {
            let member = input.parse::<Token![=]>().and_then(|_| input.parse());
            self.len_of = Some(member.map_err(|_| {
                Error::new_spanned(&flag, "`len` takes an array field; write `len = field`")
            })?);
        }
        self.set(flag.clone())?;
        if input.is_empty() || input.peek(Token![,]) {
            Ok(())
        } else {
            Err(input.error(format!("expected a comma after the `{flag}` flag")))
        }
    }
}

/// Accepted so that a struct moves over from `AsBindGroup` unchanged.
fn parse_visibility(flag: &Ident, input: ParseStream) -> syn::Result<()> {
    if input.peek(Paren) {
        let content;
        parenthesized!(content in input);
        let stages = content.parse_terminated(<Ident as syn::parse::Parse>::parse, Token![,])?;
        if stages.iter().any(|s| s == "compute" || s == "all") {
            return Ok(());
        }
    }
    let message = "a compute shader must see its bindings; remove this, or write \
                   `visibility(compute)`";
    Err(Error::new_spanned(flag, message))
}

/// The binding and flags of a field, or `None` if it is not bound.
pub fn parse_field(attributes: &[Attribute], errors: &mut Errors) -> Option<(Binding, Flags)> {
    let mut binding = None;
    let mut has_binding_attribute = false;
    let mut flags = Flags::default();

    for (name, attribute) in named(attributes) {
        if let Some(space) = space_named(name) {
            if std::mem::replace(&mut has_binding_attribute, true) {
                let message = "a field has one binding; remove this attribute, or add a field";
                errors.at(attribute, message);
            } else {
                binding = parse_binding(attribute, space, &mut flags, errors);
            }
        } else if is_one_of(name, &STANDALONE_FLAGS) {
            if !matches!(attribute.meta, Meta::Path(_)) {
                let message = format!("`{name}` takes no arguments; write `#[{name}]`");
                errors.at(attribute, message);
            }
            errors.keep(flags.set(name.clone()));
        } else if is_one_of(name, &IMAGE_BINDINGS) {
            let message = format!(
                "`{name}` bindings are not supported; put the data in a `#[storage(N)]` field"
            );
            errors.at(name, message);
        }
    }

    if !has_binding_attribute {
        for flag in flags.tokens() {
            let message = format!("`{flag}` needs a binding; write `#[storage(N, {flag})]`");
            errors.at(flag, message);
        }
    }
    Some((binding?, flags))
}

/// Each `#[uniform(N, T)]` on the struct.
pub fn parse_struct(attributes: &[Attribute], errors: &mut Errors) -> Vec<(Binding, Type)> {
    let mut uniforms = Vec::new();
    for (name, attribute) in named(attributes) {
        if name == UNIFORM {
            let parsed = attribute.parse_args_with(|input: ParseStream| {
                let binding = parse_index(input, Space::Uniform)?;
                input.parse::<Token![,]>()?;
                Ok((binding, input.parse()?))
            });
            let message = "on a struct, write `#[uniform(N, T)]`, where `T: From<&Self>`";
            uniforms
                .extend(errors.keep(parsed.map_err(|_| Error::new_spanned(attribute, message))));
        } else if name == STORAGE
            || is_one_of(name, &STANDALONE_FLAGS)
            || is_one_of(name, &IMAGE_BINDINGS)
        {
            errors.at(name, format!("move `{name}` to the field that it is for"));
        }
    }
    uniforms
}

fn parse_binding(
    attribute: &Attribute,
    space: Space,
    flags: &mut Flags,
    errors: &mut Errors,
) -> Option<Binding> {
    let name = match space {
        Space::Uniform => UNIFORM,
        Space::Storage => STORAGE,
    };
    let usage = format!("expected the shader's `@binding` number; write `#[{name}(0)]`");
    let Meta::List(list) = &attribute.meta else {
        errors.at(attribute, usage);
        return None;
    };

    let parsed = list.parse_args_with(|input: ParseStream| {
        let binding =
            errors.keep(parse_index(input, space).map_err(|e| Error::new(e.span(), usage)));
        if binding.is_some() && !input.is_empty() && !input.peek(Token![,]) {
            errors.keep::<()>(Err(input.error("expected a comma after the binding number")));
        }
        while skip_past_comma(input) {
            errors.keep(flags.parse_one(input));
        }
        Ok(binding)
    });
    errors.keep(parsed).flatten()
}

fn parse_index(input: ParseStream, space: Space) -> syn::Result<Binding> {
    let token: LitInt = input.parse()?;
    Ok(Binding {
        space,
        index: token.base10_parse()?,
        token,
    })
}

/// Moves to the next argument, over whatever a mistake left unread. False if there is none.
fn skip_past_comma(input: ParseStream) -> bool {
    while let Ok(token) = input.parse::<TokenTree>() {
        if matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',') {
            break;
        }
    }
    !input.is_empty()
}

fn named(attributes: &[Attribute]) -> impl Iterator<Item = (&Ident, &Attribute)> {
    attributes
        .iter()
        .filter_map(|attribute| Some((attribute.path().get_ident()?, attribute)))
}

fn space_named(name: &Ident) -> Option<Space> {
    [(UNIFORM, Space::Uniform), (STORAGE, Space::Storage)]
        .into_iter()
        .find_map(|(known, space)| (name == known).then_some(space))
}

fn is_one_of(name: &Ident, names: &[&str]) -> bool {
    names.iter().any(|known| name == known)
}
