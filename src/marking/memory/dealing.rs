//! The words for work that OpenMP deals out at run time: tasks, the chunks of dynamic loops,
//! and what one thread of a team does at a time.

use anyhow::Result;

use super::segments::IrSegment;
use super::words;
use crate::format::memory_stream::{StreamEvent, TEAM_NUMBER_SHIFT};
use crate::ir::{Builder, Function, Opcode, Value};
use crate::marking::site::calls_any;

/// Whether OpenMP runs `function` as a task.
pub fn is_task(function: Function<'_>) -> bool {
    let mut users = function.users().filter_map(|user| user.as_instruction());
    users.any(|user| calls_any(user, &["__kmpc_omp_task_alloc"]))
}

/// OpenMP's calls after which an event comes, by how their names start.
const EVENTS: [(&str, StreamEvent); 4] = [
    ("__kmpc_dispatch_next", StreamEvent::Chunk),
    ("__kmpc_single", StreamEvent::AloneStart),
    ("__kmpc_critical", StreamEvent::AloneStart),
    ("__kmpc_ordered", StreamEvent::AloneStart),
];

/// The calls that end what a thread does alone. They may be tail calls, so their event comes first.
const ALONE_ENDS: [&str; 3] = [
    "__kmpc_end_single",
    "__kmpc_end_critical",
    "__kmpc_end_ordered",
];

/// Computes the word that comes before those of `segment`, if it starts a task or follows one of
/// those calls.
pub fn word_before<'m>(segment: &IrSegment<'m>, is_in_task: bool) -> Result<Option<Value<'m>>> {
    let call = segment.first.previous();
    let event = match EVENTS
        .iter()
        .find(|(name, _)| call.is_some_and(|it| calls_any(it, &[name])))
    {
        Some(&(_, event)) => event,
        None if is_in_task && segment.tag.number == 0 => StreamEvent::Task,
        None => return Ok(None),
    };
    let builder = Builder::before(segment.first);
    let module = builder.module();
    let mut team = team(builder)?;
    // A request for work returns 1 with some, and 0 without.
    if let Some(request) = call.filter(|it| event != StreamEvent::Task && it.ty() == team.ty()) {
        team = builder.binary(Opcode::Mul, team, request.as_value())?;
    }
    let team = builder.cast(Opcode::ZExt, team, module.int_type(64))?;
    words::with_number(builder, team, event.word(0)).map(Some)
}

/// Asks OpenMP's library for the running thread's team.
fn team(builder: Builder<'_>) -> Result<Value<'_>> {
    let module = builder.module();
    let int = module.int_type(32);
    let ask = |name, arguments: &[_]| {
        let signature = module.function_type(int, &vec![int; arguments.len()])?;
        let function = module.declare_function(name, signature)?;
        anyhow::Ok(
            builder
                .call_indirect(signature, function, arguments)?
                .as_value(),
        )
    };
    let outer_level = builder.binary(
        Opcode::Sub,
        ask("omp_get_level", &[])?,
        module.const_int(32, 1),
    )?;
    let number = ask("omp_get_ancestor_thread_num", &[outer_level])?;
    let number = builder.binary(
        Opcode::Shl,
        number,
        module.const_int(32, TEAM_NUMBER_SHIFT.into()),
    )?;
    builder.binary(Opcode::Or, number, ask("omp_get_num_threads", &[])?)
}

/// The words that follow those of `segment`, if it ends a task or work that is done alone.
pub fn words_after<'m>(
    segment: &IrSegment<'m>,
    is_in_task: bool,
) -> impl Iterator<Item = Value<'m>> + use<'m> {
    let last = segment.last;
    let returns = last
        .block()
        .terminator()
        .is_some_and(|it| it.opcode() == Opcode::Ret);
    let ends_task = is_in_task && returns && segment.tag.successors == [None; 2];
    let ends_alone = segment.is_whole() && calls_any(last, &ALONE_ENDS);
    let events = [
        ends_alone.then_some(StreamEvent::AloneEnd),
        ends_task.then_some(StreamEvent::Task),
    ];
    (events.into_iter().flatten()).map(move |event| last.module().const_int(64, event.word(0)))
}
