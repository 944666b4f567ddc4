//! Gathers a shader and everything it imports, and notices when any of them changes.
//!
//! Bevy's `ShaderCache` cannot name an import that is missing and overflows the stack on a cycle,
//! so the imports are walked here.

use std::{borrow::Cow, time::Duration};

use bevy::{
    asset::{AssetEvent, AssetId, AssetServer, Assets, Handle, LoadState},
    platform::{collections::HashMap, time::Instant},
    shader::{Shader, ShaderImport, Source},
};

use super::{
    declarations::{MODULE_NAME, declarations},
    inline,
};
use crate::{
    ComputeError,
    declare::{layout::JobLayout, passes::ShaderKey},
};

const LIBRARY_NAME: &str = "bevy_compute";

/// What shaders can import from this crate.
fn library() -> Shader {
    Shader::from_wgsl(include_str!("library.wgsl"), LIBRARY_NAME)
}

const MAX_IMPORT_DEPTH: usize = 64;

/// A shader with its imports, each after those that it imports itself.
#[derive(Clone)]
pub(crate) struct Sources {
    pub main: Shader,
    pub imports: Vec<(ShaderImport, Shader)>,
}

impl Sources {
    pub fn invalid(&self, message: String) -> ComputeError {
        invalid(&self.main, message)
    }
}

/// What the watcher sees of the app in one frame.
pub(crate) struct ShaderAssets<'a> {
    pub shaders: &'a Assets<Shader>,
    pub server: &'a AssetServer,
    pub events: &'a [AssetEvent<Shader>],
    pub timeout: Duration,
}

pub(crate) enum Progress {
    Unchanged,
    Loading,
    Loaded(Box<Sources>),
    Failed(ComputeError),
}

pub(crate) struct SourceWatcher {
    shader: ShaderKey,
    /// Keeps files loaded, and keeps a failed one from being asked for again.
    files: HashMap<String, Handle<Shader>>,
    /// The last outcome: the assets used, or the error. `None` while loading.
    settled: Option<Result<Vec<AssetId<Shader>>, ComputeError>>,
    absent_since: Option<Instant>,
}

/// Why a walk stopped.
enum Stall {
    Loading,
    /// Nothing is known to be loading it, yet it may still come.
    Absent(ComputeError),
    Broken(ComputeError),
}

impl SourceWatcher {
    pub fn new(shader: ShaderKey) -> Self {
        Self {
            shader,
            files: HashMap::default(),
            settled: None,
            absent_since: None,
        }
    }

    pub fn poll(&mut self, assets: &ShaderAssets, layout: &JobLayout) -> Progress {
        if self.settled.is_some() && assets.events.is_empty() {
            return Progress::Unchanged;
        }
        let mut walk = Walk {
            assets,
            layout,
            files: &mut self.files,
            used: Vec::new(),
            imports: Vec::new(),
            chain: Vec::new(),
        };
        let main = walk.main(&self.shader);
        let Walk { used, imports, .. } = walk;

        let absent_since = self.absent_since.take().unwrap_or_else(Instant::now);
        self.absent_since = matches!(main, Err(Stall::Absent(_))).then_some(absent_since);
        let main = match main {
            Ok(main) => Ok(main),
            Err(Stall::Broken(error)) => Err(error),
            Err(Stall::Absent(error)) if absent_since.elapsed() >= assets.timeout => Err(error),
            Err(Stall::Absent(_) | Stall::Loading) => {
                self.settled = None;
                return Progress::Loading;
            }
        };

        // One that was removed and is there again has been replaced.
        let reloaded = main.is_ok()
            && (assets.events.iter()).any(|event| {
                used.iter()
                    .any(|&id| event.is_modified(id) || event.is_removed(id))
            });
        let outcome = Some(main.as_ref().map(|_| used).map_err(Clone::clone));
        if !reloaded && self.settled == outcome {
            return Progress::Unchanged;
        }
        self.settled = outcome;
        match main {
            Ok(main) => Progress::Loaded(Box::new(Sources { main, imports })),
            Err(error) => Progress::Failed(error),
        }
    }
}

struct Walk<'a> {
    assets: &'a ShaderAssets<'a>,
    layout: &'a JobLayout,
    files: &'a mut HashMap<String, Handle<Shader>>,
    used: Vec<AssetId<Shader>>,
    imports: Vec<(ShaderImport, Shader)>,
    /// The imports that lead to the one being visited.
    chain: Vec<ShaderImport>,
}

impl Walk<'_> {
    fn main(&mut self, shader: &ShaderKey) -> Result<Shader, Stall> {
        let shader = match shader {
            ShaderKey::Path(path) => self.file(&path.to_string(), ""),
            ShaderKey::Handle(handle) => {
                let name = handle
                    .path()
                    .map_or(handle.id().to_string(), ToString::to_string);
                self.asset(handle.id(), &name, "")
            }
            ShaderKey::Default => {
                let reason = "there is no default compute shader; return a path or a handle";
                Err(Stall::Broken(missing("ShaderRef::Default", reason, "")))
            }
        }?;
        self.visit(&shader)?;
        Ok(shader)
    }

    fn visit(&mut self, shader: &Shader) -> Result<(), Stall> {
        let broken = |message| Err(Stall::Broken(invalid(shader, message)));
        if !matches!(shader.source, Source::Wgsl(_)) {
            return broken("only WGSL is supported".into());
        }
        for import in &shader.imports {
            if self.imports.iter().any(|(known, _)| known == import) {
                continue;
            }
            if let Some(start) = self.chain.iter().position(|link| link == import) {
                let cycle = self.chain[start..].iter().chain([import]);
                let names: Vec<_> = cycle.map(|link| link.module_name().into_owned()).collect();
                return broken(format!("its imports form a cycle: {}", names.join(" -> ")));
            }
            if self.chain.len() == MAX_IMPORT_DEPTH {
                return broken(format!("imports nest more than {MAX_IMPORT_DEPTH} deep"));
            }

            let context = format!(" (imported by `{}`)", shader.path);
            let module = match import {
                ShaderImport::AssetPath(path) => self.file(path, &context),
                ShaderImport::Custom(name) if name == LIBRARY_NAME => Ok(library()),
                ShaderImport::Custom(name) if name == MODULE_NAME => declarations(self.layout)
                    .map(|text| Shader::from_wgsl(text, MODULE_NAME))
                    .map_err(Stall::Broken),
                ShaderImport::Custom(name) => self.named(name, &context),
            }?;
            self.chain.push(import.clone());
            self.visit(&module)?;
            self.chain.pop();
            self.imports.push((import.clone(), module));
        }
        Ok(())
    }

    fn file(&mut self, path: &str, context: &str) -> Result<Shader, Stall> {
        let server = self.assets.server;
        let parsed = bevy::asset::AssetPath::try_parse(path)
            .map_err(|error| Stall::Broken(missing(path, &error.to_string(), context)))?;
        let handle = self
            .files
            .entry(path.to_owned())
            .or_insert_with(|| server.load(parsed));
        let id = handle.id();
        self.asset(id, path, context)
    }

    fn named(&mut self, name: &str, context: &str) -> Result<Shader, Stall> {
        let wanted = ShaderImport::Custom(name.to_owned());
        let mut shaders = self.assets.shaders.iter();
        match shaders.find(|(_, shader)| without_bom(shader).import_path == wanted) {
            Some((id, _)) => self.asset(id, name, context),
            None => {
                let reason = format!(
                    "no loaded shader has `#define_import_path {name}`; load that file and keep \
                     its handle, or import it by its path in quotes"
                );
                Err(Stall::Absent(missing(name, &reason, context)))
            }
        }
    }

    fn asset(&mut self, id: AssetId<Shader>, name: &str, context: &str) -> Result<Shader, Stall> {
        self.used.push(id);
        let loaded = self.assets.shaders.get(id).map(Cow::Borrowed);
        if let Some(shader) = loaded.or_else(|| inline::find(id).map(Cow::Owned)) {
            return Ok(without_bom(&shader).into_owned());
        }
        Err(match self.assets.server.load_state(id) {
            LoadState::Loading => Stall::Loading,
            LoadState::Failed(error) => Stall::Broken(missing(name, &error.to_string(), context)),
            LoadState::NotLoaded | LoadState::Loaded => {
                Stall::Absent(missing(name, "`Assets<Shader>` does not hold it", context))
            }
        })
    }
}

/// Bevy keeps a byte-order mark, which is not WGSL and hides a directive on the first line.
fn without_bom(shader: &Shader) -> Cow<'_, Shader> {
    let Source::Wgsl(text) = &shader.source else {
        return Cow::Borrowed(shader);
    };
    text.strip_prefix('\u{feff}')
        .map_or(Cow::Borrowed(shader), |text| {
            let defs = shader.shader_defs.clone();
            Cow::Owned(Shader {
                validate_shader: shader.validate_shader.clone(),
                ..Shader::from_wgsl_with_defs(text.to_owned(), &shader.path, defs)
            })
        })
}

fn missing(shader: &str, reason: &str, context: &str) -> ComputeError {
    ComputeError::ShaderMissing {
        shader: shader.to_owned(),
        reason: format!("{reason}{context}"),
    }
}

fn invalid(shader: &Shader, message: String) -> ComputeError {
    ComputeError::ShaderInvalid {
        shader: shader.path.clone(),
        message,
    }
}
