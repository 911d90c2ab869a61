//! Copies of blocks and functions, whose operands are the copies of the originals' operands.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::ffi::*;
use super::{Block, Builder, Function, Instruction, Linkage, Value};

/// Maps each original value to the one that a copy uses in its place. Blocks are values too.
pub type ValueMap<'m> = HashMap<Value<'m>, Value<'m>>;

impl<'m> Instruction<'m> {
    /// Replaces each operand that is a key of `map`. In a phi, incoming blocks are replaced too.
    pub fn remap_operands(self, map: &ValueMap<'m>) -> Result<()> {
        let changes = (0..self.operand_count())
            .filter_map(|index| Some((index, *map.get(&self.operand(index)?)?)));
        let changes = Vec::from_iter(changes);
        for &(index, new) in &changes {
            self.check_operand(index, new)?;
        }
        if let Some(phi) = self.as_phi() {
            phi.map_incoming_blocks(|from| {
                (map.get(&from).and_then(|new| new.as_block())).unwrap_or(from)
            })?;
        }
        (changes.into_iter()).try_for_each(|(index, new)| self.set_operand(index, new))
    }
}

impl<'m> Function<'m> {
    /// Appends a copy of each block to this function, and gives the copies in the same order.
    ///
    /// `map` gains each block and instruction with its copy, and the copies' operands are remapped
    /// by it. Where a copy jumps to a block that was not copied, that block's phis get an entry for
    /// the copy. Two things are left to the caller: the edges into the copies, with their phi
    /// entries, and a phi for each value that is used after the copies join the originals again.
    ///
    /// Copies of another function's blocks lose their debug information.
    pub fn clone_blocks(
        self,
        blocks: &[Block<'m>],
        map: &mut ValueMap<'m>,
    ) -> Result<Vec<Block<'m>>> {
        self.module.usable(self)?;
        let originals: HashSet<_> = blocks.iter().copied().collect();
        ensure!(originals.len() == blocks.len(), "a block is listed twice");
        for &block in blocks {
            self.module.usable(block)?;
        }
        for (&old, &new) in map.iter() {
            old.check_replacement(new)?;
        }

        let mut copies = Vec::new();
        let mut pairs = Vec::new();
        for &block in blocks {
            let copy = self.append_block(&block.display_name())?;
            map.insert(block.into(), copy.into());
            for original in block.instructions() {
                let twin = Builder::at_end(copy).clone_instruction(original)?;
                map.insert(original.into(), twin.into());
                pairs.push((original, twin));
            }
            copies.push(copy);
        }
        for (original, twin) in pairs {
            twin.remap_operands(map)?;
            twin.clone_debug_records(original, |value| map.get(&value).copied());
        }
        for (&block, &copy) in blocks.iter().zip(&copies) {
            let leaves = |to: &Block<'m>| !originals.contains(to) && to.function() == self;
            for phi in block.successors().filter(leaves).flat_map(Block::phis) {
                if let Some(value) = phi.incoming_from(block)
                    && !map.contains_key(&phi.block())
                {
                    phi.add_incoming(*map.get(&value).unwrap_or(&value), copy)?;
                }
            }
        }
        Ok(copies)
    }

    /// Adds an internal copy of the function, with the same attributes and comdat and no debug
    /// information.
    ///
    /// A `blockaddress` constant still names the original's block, so a copy of a function that has
    /// [such a block](Block::has_address_taken) must not be run.
    pub fn duplicate(self, name: impl AsRef<[u8]>) -> Result<Function<'m>> {
        self.module.usable(self)?;
        ensure!(
            !self.is_declaration(),
            "`{}` has no body to copy",
            self.display_name()
        );
        let copy = self.module.add_function(name, self.value_type())?;
        // SAFETY: both are live functions of one type.
        unsafe { copy_function_attributes(copy.raw, self.raw) };
        if let Some(comdat) = self.safe_global().get_comdat() {
            copy.safe_global().set_comdat(comdat);
        }
        copy.set_linkage(Linkage::Internal);
        let mut map = self.parameters().zip(copy.parameters()).collect();
        copy.clone_blocks(&Vec::from_iter(self.blocks()), &mut map)?;
        Ok(copy)
    }
}
