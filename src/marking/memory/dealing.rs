//! The words for work that OpenMP deals out at run time: tasks, and the chunks of dynamic loops.

use anyhow::Result;

use super::segments::IrSegment;
use super::words;
use crate::format::memory_stream::StreamEvent;
use crate::ir::{Builder, Function, Instruction, Opcode, Value};

fn calls(instruction: Instruction<'_>, prefix: &str) -> bool {
    (instruction.as_call()).is_some_and(|call| call.callee().name_starts_with(prefix))
}

/// Whether OpenMP runs `function` as a task.
pub fn is_task(function: Function<'_>) -> bool {
    let mut users = function.users().filter_map(|user| user.as_instruction());
    users.any(|user| calls(user, "__kmpc_omp_task_alloc"))
}

/// Computes the word that comes before those of `segment`, if it starts a task or follows the
/// request for a chunk.
pub fn word_before<'m>(segment: &IrSegment<'m>, is_in_task: bool) -> Result<Option<Value<'m>>> {
    let request = (segment.first.previous()).filter(|&it| calls(it, "__kmpc_dispatch_next"));
    let event = match request {
        Some(_) => StreamEvent::Chunk,
        None if is_in_task && segment.tag.number == 0 => StreamEvent::Task,
        None => return Ok(None),
    };
    let builder = Builder::before(segment.first);
    let module = builder.module();
    let signature = module.function_type(module.int_type(32), &[])?;
    let team_size = module.declare_function("omp_get_num_threads", signature)?;
    let mut team = builder.call_indirect(signature, team_size, &[])?.as_value();
    // The request returns 1 with a chunk, and 0 without.
    if let Some(request) = request {
        team = builder.binary(Opcode::Mul, team, request.as_value())?;
    }
    let team = builder.cast(Opcode::ZExt, team, module.int_type(64))?;
    words::with_number(builder, team, event.word(0)).map(Some)
}

/// The word that follows those of `segment`, if it ends a task.
pub fn word_after<'m>(segment: &IrSegment<'m>, is_in_task: bool) -> Option<Value<'m>> {
    let returns = segment.last.block().terminator()?.opcode() == Opcode::Ret;
    let ends_task = is_in_task && returns && segment.tag.successors == [None; 2];
    ends_task.then(|| (segment.last.module()).const_int(64, StreamEvent::Task.word(0)))
}
