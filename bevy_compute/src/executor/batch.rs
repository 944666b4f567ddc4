//! One submit's work, while it is being recorded.

use wgpu::{CommandBuffer, CommandEncoder};

use super::{answer::Answer, appends::PendingAppend, copies::Copies, device::Device, pool::Chunk};

#[derive(Default)]
pub(super) struct Batch {
    finished: Vec<CommandBuffer>,
    encoder: Option<CommandEncoder>,
    pub downloads: Vec<Chunk>,
    pub answers: Vec<Answer>,
    /// Whether they may be of more than one table.
    pub is_mixed: bool,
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

    /// Adds answers that are all of one table.
    pub fn answer_all(&mut self, mut answers: Vec<Answer>) {
        if self.answers.is_empty() {
            self.answers = answers;
        } else {
            self.is_mixed |= answers
                .first()
                .is_some_and(|first| first.job.table != self.answers[0].job.table);
            self.answers.append(&mut answers);
        }
    }

    pub fn take_commands(&mut self) -> Vec<CommandBuffer> {
        self.finished
            .extend(self.encoder.take().map(CommandEncoder::finish));
        std::mem::take(&mut self.finished)
    }
}
