//! Making a place for code that runs only under a condition.

use anyhow::Result;

use super::{Block, Builder, Instruction, Value};

/// The blocks that [`Instruction::split_if_then`] and [`Instruction::split_if_then_else`] leave.
///
/// Each new arm holds only a jump to `tail`, so fill it with [`Builder::at_start`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IfThenElse<'m> {
    /// The old block, which now ends in `branch`.
    pub head: Block<'m>,
    /// The branch on the condition.
    pub branch: Instruction<'m>,
    /// The arm that runs if the condition holds.
    pub then: Block<'m>,
    /// The block from which control reaches `tail` otherwise. Without an else arm, that is `head`.
    pub otherwise: Block<'m>,
    /// Where the arms join. It starts with the instruction at which the block was split.
    pub tail: Block<'m>,
}

impl<'m> Instruction<'m> {
    /// Splits the block right before this instruction, and puts in an arm that runs if the `i1`
    /// `condition` holds.
    ///
    /// A split moves the rest of the block. To split a long block often, go from its end to its start.
    pub fn split_if_then(self, condition: impl Into<Value<'m>>) -> Result<IfThenElse<'m>> {
        self.split_if(condition.into(), false)
    }

    /// As [`split_if_then`](Self::split_if_then), with a second arm for the other case.
    pub fn split_if_then_else(self, condition: impl Into<Value<'m>>) -> Result<IfThenElse<'m>> {
        self.split_if(condition.into(), true)
    }

    fn split_if(self, condition: Value<'m>, with_else: bool) -> Result<IfThenElse<'m>> {
        let head = self.block();
        Builder::before(self).typed(condition, self.module.int_type(1))?;
        let tail = self.split_block_before("")?;
        let arm = || {
            let arm = head.insert_block_after("")?;
            Builder::at_end(arm).with_location_of(self).br(tail)?;
            anyhow::Ok(arm)
        };
        let else_arm = with_else.then(arm).transpose()?;
        let then = arm()?;
        if let Some(jump) = head.terminator() {
            jump.erase()?;
        }
        let branch = Builder::at_end(head).with_location_of(self).cond_br(
            condition,
            then,
            else_arm.unwrap_or(tail),
        )?;
        // Outside the entry block, an `alloca` would no longer be a fixed part of the frame.
        if head.function().entry() == Some(head) {
            for fixed in tail.instructions().filter(|it| it.is_fixed_alloca()) {
                if fixed != self {
                    fixed.move_before(branch)?;
                }
            }
        }
        Ok(IfThenElse {
            head,
            branch,
            then,
            otherwise: else_arm.unwrap_or(head),
            tail,
        })
    }

    /// Whether the instruction is an `alloca` of a constant size.
    fn is_fixed_alloca(self) -> bool {
        self.allocated_count().is_some_and(Value::is_constant)
    }
}
