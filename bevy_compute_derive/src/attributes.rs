//! Parses the attributes of one field, or of the struct itself.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::{
    Attribute, Error, Ident, Lit, LitInt, Member, Meta, Token, Type, parenthesized,
    parse::{Parse, ParseStream},
    token::Paren,
};

use crate::errors::Errors;

const STANDALONE_FLAGS: [&str; 2] = ["staging", "copy_src"];
/// Options of Bevy's `AsBindGroup` for what is read from the shader here, each with its values. They
/// only shape the declarations that a shader can import.
const REFLECTED_OPTIONS: [(&str, &[&str]); 7] = [
    (
        "dimension",
        &[
            "\"1d\"",
            "\"2d\"",
            "\"2d_array\"",
            "\"3d\"",
            "\"cube\"",
            "\"cube_array\"",
        ],
    ),
    (
        "sample_type",
        &["\"float\"", "\"depth\"", "\"s_int\"", "\"u_int\""],
    ),
    ("filterable", &["true", "false"]),
    ("multisampled", &["true", "false"]),
    ("image_format", &[]),
    ("access", &["ReadOnly", "WriteOnly", "ReadWrite", "Atomic"]),
    (
        "sampler_type",
        &["\"filtering\"", "\"non_filtering\"", "\"comparison\""],
    ),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Uniform,
    Storage,
    Texture,
    StorageTexture,
    Sampler,
}

impl Kind {
    const ALL: [Self; 5] = [
        Self::Uniform,
        Self::Storage,
        Self::Texture,
        Self::StorageTexture,
        Self::Sampler,
    ];

    fn named(name: &Ident) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| name == kind.attribute())
    }

    pub fn attribute(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Storage => "storage",
            Self::Texture => "texture",
            Self::StorageTexture => "storage_texture",
            Self::Sampler => "sampler",
        }
    }

    /// The flags that it takes.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Uniform | Self::Sampler => &[],
            Self::Storage => &[
                "read_only",
                "staging",
                "copy_src",
                "clear",
                "dispatch",
                "atomic",
                "len",
                "append",
            ],
            Self::Texture => &["staging", "dispatch"],
            Self::StorageTexture => &["read_only", "staging", "dispatch"],
        }
    }

    pub fn is_image(self) -> bool {
        !matches!(self, Self::Uniform | Self::Storage)
    }
}

/// One attribute such as `#[storage(N, ..)]`.
pub struct Binding {
    pub kind: Kind,
    pub index: u32,
    pub token: LitInt,
    pub flags: Flags,
}

/// Each flag keeps the token that set it, for errors to point at.
#[derive(Default)]
pub struct Flags {
    pub given: Vec<Flag>,
    /// Bevy's, each with its value.
    options: Vec<(Ident, String)>,
}

pub struct Flag {
    pub name: Ident,
    /// What `len` or `append` names.
    pub field: Option<Member>,
}

impl Flags {
    pub fn get(&self, name: &str) -> Option<&Flag> {
        self.given.iter().find(|flag| flag.name == name)
    }

    /// The value of one of Bevy's options.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| &**value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn field(&self, name: &str) -> Option<&Member> {
        self.get(name)?.field.as_ref()
    }

    fn add(&mut self, name: Ident, field: Option<Member>) -> syn::Result<()> {
        let message = if !is_one_of(&name, Kind::Storage.flags()) {
            format!(
                "unknown flag `{name}`; write `read_only`, `staging`, `copy_src`, `clear`, \
                 `dispatch`, `atomic`, `len = field` or `append = field`"
            )
        } else if self.has(&name.to_string()) {
            format!("`{name}` is given twice; remove one")
        } else {
            self.given.push(Flag { name, field });
            return Ok(());
        };
        Err(Error::new_spanned(name, message))
    }

    fn parse_one(&mut self, input: ParseStream, kind: Kind) -> syn::Result<()> {
        let name: Ident = input
            .parse()
            .map_err(|error| Error::new(error.span(), "expected a flag, such as `staging`"))?;
        let option = REFLECTED_OPTIONS
            .iter()
            .find(|(own, _)| kind.is_image() && name == own);
        if name == "visibility" {
            parse_visibility(&name, input)?;
        } else if let Some((_, values)) = option {
            self.options
                .push((name.clone(), parse_option(&name, values, input)?));
        } else {
            let field = is_one_of(&name, &["len", "append"]).then(|| {
                let member = input.parse::<Token![=]>().and_then(|_| input.parse());
                member.map_err(|_| {
                    Error::new_spanned(
                        &name,
                        format!("`{name}` names a field; write `{name} = field`"),
                    )
                })
            });
            self.add(name.clone(), field.transpose()?)?;
        }
        if input.is_empty() || input.peek(Token![,]) {
            Ok(())
        } else {
            Err(input.error(format!("expected a comma after the `{name}` flag")))
        }
    }
}

/// With no `values`, it takes the name of any texture format.
fn parse_option(name: &Ident, values: &[&str], input: ParseStream) -> syn::Result<String> {
    let ident = || input.parse::<Ident>().map(|ident| ident.to_string());
    let literal = || {
        input
            .parse::<Lit>()
            .map(|literal| literal.to_token_stream().to_string())
    };
    let value = input
        .parse::<Token![=]>()
        .and_then(|_| if input.peek(Lit) { literal() } else { ident() });
    let is_known = |value: &String| match values {
        [] => !value.starts_with('"') && !input.peek(Token![::]),
        _ => values.contains(&&**value),
    };
    let advice = match values {
        [] => "a format's bare name, such as `Rgba8Unorm`".into(),
        _ => format!("one of `{}`", values.join("`, `")),
    };
    let value = value
        .ok()
        .filter(is_known)
        .map(|value| value.replace('"', ""));
    value.ok_or_else(|| Error::new_spanned(name, format!("write `{name} = ` and {advice}")))
}

fn parse_visibility(flag: &Ident, input: ParseStream) -> syn::Result<()> {
    if input.peek(Paren) {
        let content;
        parenthesized!(content in input);
        let stages = content.parse_terminated(Ident::parse, Token![,])?;
        if stages
            .iter()
            .any(|stage| is_one_of(stage, &["compute", "all"]))
        {
            return Ok(());
        }
    }
    let message =
        "a compute shader must see its bindings; remove this, or write `visibility(compute)`";
    Err(Error::new_spanned(flag, message))
}

/// A field's bindings: none, one, or an image's and then its sampler's.
pub fn parse_field(attributes: &[Attribute], errors: &mut Errors) -> Vec<Binding> {
    let mut bindings = Vec::new();
    let mut kinds: Vec<Kind> = Vec::new();
    for (name, attribute) in named(attributes) {
        let Some(kind) = Kind::named(name) else {
            continue;
        };
        let pairs = |other: &Kind| {
            other.is_image()
                && kind.is_image()
                && (*other == Kind::Sampler) != (kind == Kind::Sampler)
        };
        if kinds.iter().all(pairs) {
            kinds.push(kind);
            bindings.extend(parse_binding(attribute, kind, errors));
        } else {
            errors.at(
                attribute,
                "a field has one binding; remove this attribute, or add a field",
            );
        }
    }
    bindings.sort_by_key(|binding| binding.kind == Kind::Sampler);

    for (name, attribute) in
        named(attributes).filter(|(name, _)| is_one_of(name, &STANDALONE_FLAGS))
    {
        if !matches!(attribute.meta, Meta::Path(_)) {
            errors.at(
                attribute,
                format!("`{name}` takes no arguments; write `#[{name}]`"),
            );
        }
        if let Some(binding) = bindings.first_mut() {
            errors.keep(binding.flags.add(name.clone(), None));
        } else if kinds.is_empty() {
            errors.at(
                name,
                format!("`{name}` needs a binding; write `#[storage(N, {name})]`"),
            );
        }
    }
    bindings
}

/// Each `#[uniform(N, T)]` on the struct.
pub fn parse_struct(attributes: &[Attribute], errors: &mut Errors) -> Vec<(Binding, Type)> {
    let mut uniforms = Vec::new();
    for (name, attribute) in named(attributes) {
        let kind = Kind::named(name);
        if kind == Some(Kind::Uniform) {
            let parsed = attribute.parse_args_with(|input: ParseStream| {
                let binding = parse_index(input, Kind::Uniform)?;
                input.parse::<Token![,]>()?;
                Ok((binding, input.parse()?))
            });
            let message = "on a struct, write `#[uniform(N, T)]`, where `T: From<&Self>`";
            uniforms
                .extend(errors.keep(parsed.map_err(|_| Error::new_spanned(attribute, message))));
        } else if kind.is_some() || is_one_of(name, &STANDALONE_FLAGS) {
            errors.at(name, format!("move `{name}` to the field that it is for"));
        }
    }
    uniforms
}

fn parse_binding(attribute: &Attribute, kind: Kind, errors: &mut Errors) -> Option<Binding> {
    let usage = format!(
        "expected the shader's `@binding` number; write `#[{}(0)]`",
        kind.attribute()
    );
    let Meta::List(list) = &attribute.meta else {
        errors.at(attribute, usage);
        return None;
    };

    let parsed = list.parse_args_with(|input: ParseStream| {
        let start = input.span();
        let binding = errors.keep(parse_index(input, kind).map_err(|_| Error::new(start, usage)));
        if binding.is_some() && !input.is_empty() && !input.peek(Token![,]) {
            errors.keep::<()>(Err(input.error("expected a comma after the binding number")));
        }
        let mut flags = Flags::default();
        while skip_past_comma(input) {
            errors.keep(flags.parse_one(input, kind));
        }
        Ok(binding.map(|binding| Binding { flags, ..binding }))
    });
    errors.keep(parsed).flatten()
}

fn parse_index(input: ParseStream, kind: Kind) -> syn::Result<Binding> {
    let token: LitInt = input.parse()?;
    Ok(Binding {
        kind,
        index: token.base10_parse()?,
        token,
        flags: Flags::default(),
    })
}

/// Moves to the next argument, over whatever was left unread. False if there is none.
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

pub fn is_one_of(name: &Ident, names: &[&str]) -> bool {
    names.iter().any(|known| name == known)
}
