//! Textures and surfaces. A surface that the launch was given is checked as its other memory is.

use warpline_ptx::Register;
use warpline_ptx::texture::Request;

use super::values::Use;
use super::{Checked, Outcome};
use crate::check::{Kind, Tag, Threads};

impl Checked<'_, '_, '_> {
    pub(super) fn image(
        &mut self,
        request: &Request,
        inputs: &[Register],
        outputs: &[Register],
    ) -> Outcome {
        // Later inputs may be unused, or are values that no tag can follow.
        inputs.iter().take(2).for_each(|&input| self.demand(input, u64::MAX, Use::Address));
        outputs.iter().for_each(|&output| self.set(output, Tag::CLEAN));
        let kind = match request {
            Request::Load(..) => Kind::Read,
            Request::Store(..) => Kind::Write,
            Request::Reduce(..) => Kind::Update,
            _ => return self.machine.image(request, inputs, outputs),
        };
        let (columns, mut recent) = (self.machine.columns(inputs), None);
        for thread in self.machine.active.mask.threads() {
            let operands: Vec<_> =
                columns.iter().map(|&it| self.machine.registers.get(it, thread)).collect();
            let image = self.machine.object(request, thread, operands[0], &mut recent)?;
            let counts = [inputs.len(), outputs.len()];
            let Some(place) = self.machine.in_surface(request, thread, image, &operands, counts)?
            else {
                continue;
            };
            let (at, bytes) = (place.start as u64, place.len());
            if self.find(at, Tag::CLEAN, bytes, false).is_err() {
                self.machine.write_surface(request, thread, &place, &operands);
            } else if let Some(region) =
                self.admit(thread, at, Tag::CLEAN, [bytes; 2], kind.writes())
            {
                let access = self.describe(&region, kind, bytes);
                self.announce(&region, access, at, Threads::one(thread));
                self.machine.write_surface(request, thread, &place, &operands);
                self.settle(&region);
            }
        }
        self.check_haste()?;
        if kind.writes() { Ok(()) } else { self.machine.image(request, inputs, outputs) }
    }
}
