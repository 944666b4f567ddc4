//! One submit's work, while it is being recorded.

use std::collections::BTreeMap;

use wgpu::{CommandBuffer, CommandEncoder};

use super::{
    answer::{Answer, Answers},
    appends::PendingAppend,
    copies::Copies,
    device::Device,
    pool::Chunk,
};

#[derive(Default)]
pub(super) struct Batch {
    finished: Vec<CommandBuffer>,
    encoder: Option<CommandEncoder>,
    pub downloads: Vec<Chunk>,
    /// By table.
    pub answers: BTreeMap<u32, Answers>,
    /// Whether any of them says more than that a run is done, or has a recipient of its own.
    pub brings_news: bool,
    pub append_chunks: Vec<Chunk>,
    pub appends: Vec<PendingAppend>,
}

impl Batch {
    pub fn encoder(&mut self, device: &Device) -> &mut CommandEncoder {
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
        self.finished
            .extend(self.encoder.take().map(CommandEncoder::finish));
        self.finished.push(commands);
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

    pub fn take_commands(&mut self) -> Vec<CommandBuffer> {
        self.finished
            .extend(self.encoder.take().map(CommandEncoder::finish));
        std::mem::take(&mut self.finished)
    }
}
