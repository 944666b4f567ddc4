//! One submit's work, while it is being recorded.

use std::collections::BTreeMap;

use wgpu::{CommandBuffer, CommandEncoder};

use super::{
    answer::{Answer, Answers},
    appends::PendingAppend,
    copies::Copies,
    device::Device,
    pool::Chunk,
    probes::Probed,
    script::Script,
};

pub(super) type Commands = Box<dyn FnOnce() -> Vec<CommandBuffer> + Send + Sync>;

#[derive(Default)]
pub(super) struct Batch {
    /// What came before each insertion, and that.
    earlier: Vec<(Option<CommandEncoder>, CommandBuffer)>,
    encoder: Option<CommandEncoder>,
    /// What groups that do not depend on each other have recorded: all that goes up, then their plans,
    /// then all that comes back. They then share a compute pass, which takes wgpu long to begin.
    step: [Script; 3],
    step_label: String,
    pub downloads: Vec<Chunk>,
    /// By table.
    pub answers: BTreeMap<u32, Answers>,
    /// Whether any of them says more than that a run is done, or has a recipient of its own.
    pub brings_news: bool,
    pub probed: Probed,
    pub append_chunks: Vec<Chunk>,
    pub appends: Vec<PendingAppend>,
}

impl Batch {
    pub fn add_beside(&mut self, label: &str, scripts: [Script; 3]) {
        self.step
            .iter_mut()
            .zip(scripts)
            .for_each(|(all, own)| all.append(own));
        self.step_label
            .extend([if self.step_label.is_empty() { "" } else { ", " }, label]);
    }

    pub fn end_step(&mut self, device: &Device) {
        if !self.step.iter().all(Script::is_empty) {
            let (scripts, label) = (
                std::mem::take(&mut self.step),
                std::mem::take(&mut self.step_label),
            );
            scripts
                .into_iter()
                .for_each(|script| script.encode(&label, self, device));
        }
    }

    pub fn encoder(&mut self, device: &Device) -> &mut CommandEncoder {
        self.end_step(device);
        let descriptor = wgpu::CommandEncoderDescriptor {
            label: Some("bevy_compute"),
        };
        self.encoder
            .get_or_insert_with(|| device.raw.create_command_encoder(&descriptor))
    }

    pub fn copy(&mut self, copies: Copies, device: &Device) {
        if !copies.is_empty() {
            copies.encode(self.encoder(device));
        }
    }

    /// Adds commands that were recorded elsewhere.
    pub fn insert(&mut self, commands: CommandBuffer) {
        self.earlier.push((self.encoder.take(), commands));
    }

    /// Returns the place of the first among its table's.
    pub fn answer_all(&mut self, table: u32, answers: Answers) -> usize {
        let all = self.answers.entry(table).or_default();
        let first = all.list.len();
        all.append(answers);
        first
    }

    pub fn each_answer(&mut self) -> impl Iterator<Item = &mut Answer> {
        self.answers
            .values_mut()
            .flat_map(|answers| &mut answers.list)
    }

    /// Returns the function that finishes them, which is where wgpu does most of its work.
    pub fn take_commands(&mut self) -> Option<Commands> {
        let (earlier, last) = (std::mem::take(&mut self.earlier), self.encoder.take());
        (last.is_some() || !earlier.is_empty()).then(|| -> Commands {
            Box::new(move || {
                let earlier = earlier
                    .into_iter()
                    .flat_map(|(own, inserted)| [own.map(CommandEncoder::finish), Some(inserted)]);
                earlier
                    .chain([last.map(CommandEncoder::finish)])
                    .flatten()
                    .collect()
            })
        })
    }
}
