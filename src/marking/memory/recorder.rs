//! Makes each segment of a function write its words, and then its step.

use anyhow::{Result, ensure};

use super::replica::Replica;
use super::segments::{self, IrSegment};
use super::{dealing, words};
use crate::format::memory_stream::{CHOICES, MAX_RESERVED_WORDS, PAYLOAD_SHIFT, STEP, StreamEvent};
use crate::ir::{Builder, Function, Instruction, Opcode, Value};
use crate::marking::site::calls_any;
use crate::marking::support::Runtime;
use crate::marking::x86_64::memory::Stream;
use crate::marking::{roles, tail_calls};

/// The functions of libraries before which a thread tells pimtool how far it is, by how their
/// names start. Locks are left out: they are too frequent.
const SYNCHRONIZING: [(StreamEvent, &[&str]); 5] = [
    (
        StreamEvent::AwaitTasks,
        &["__kmpc_omp_taskwait", "__kmpc_end_taskgroup"],
    ),
    (StreamEvent::Parallel, &["__kmpc_fork_", "GOMP_parallel"]),
    (
        StreamEvent::ShareLoop,
        &["__kmpc_for_static_init", "__kmpc_dispatch_init"],
    ),
    (
        StreamEvent::Join,
        &[
            "pthread_join",
            "thrd_join",
            "_ZNSt6thread4join",
            "_ZNSt3__16thread4join",
            "waitpid",
            "wait4",
        ],
    ),
    (
        StreamEvent::Synchronize,
        &[
            "__kmpc_barrier",
            "__kmpc_reduce",
            "GOMP_barrier",
            "pthread_create",
            "pthread_barrier_wait",
            "pthread_cond_",
            "pthread_exit",
            "sem_post",
            "thrd_create",
            "_ZNSt6thread15_M_start_thread",
            "_ZNSt18condition_variable",
        ],
    ),
];

/// Records all that `function` does to memory. Nothing may have been added to it yet.
pub fn record(function: Function<'_>, runtime: &mut Runtime) -> Result<()> {
    // A segment in a shared return block would keep the calls before it from becoming jumps.
    tail_calls::duplicate_returns(function)?;
    let replica = Replica::of(function)?;
    let stream = Stream::new(function, runtime)?;
    let is_thread_body = function
        .users()
        .any(|user| user.as_instruction().and_then(synchronization).is_some());
    let is_task = dealing::is_task(function);
    for mut segment in segments::cut(function) {
        record_segment(&mut segment, is_task, &replica, stream)?;
        replica.add_tag(segment.first, &segment.tag)?;
        let returns = is_thread_body && segment.last.opcode() == Opcode::Ret;
        let event = synchronization(segment.last).or(returns.then_some(StreamEvent::Synchronize));
        if let Some(event) = event.filter(|_| segment.is_whole()) {
            Stream::announce(Builder::before(segment.last), event)?;
        }
    }
    Ok(())
}

/// Records a function that has no markers, as its accesses count for the region that calls it.
pub fn record_unmarked(function: Function<'_>, runtime: &mut Runtime) -> Result<()> {
    // A resolver runs before threads have storage.
    if roles::is_marked(function) || function.is_ifunc_resolver() {
        return Ok(());
    }
    record(function, runtime)?;
    roles::set_marked(function)
}

fn record_segment<'m>(
    segment: &mut IrSegment<'m>,
    is_in_task: bool,
    replica: &Replica<'m>,
    stream: Stream<'m>,
) -> Result<()> {
    let opening = dealing::word_before(segment, is_in_task)?;
    let mut words = Vec::from_iter(opening.map(|word| (segment.first, word)));
    for &instruction in &segment.body {
        let values = words::of(instruction, &mut segment.tag)?;
        words.extend(values.into_iter().map(|value| (instruction, value)));
    }
    let at_end = Builder::before(segment.last);
    let number = |value| at_end.module().const_int(64, value);
    let step = (2 * u64::from(segment.tag.number)) << PAYLOAD_SHIFT | STEP;
    let mut step = words::with_payload(at_end, replica.function.as_value(), step)?;
    let branch = (segment.last.condition()).filter(|_| segment.last.opcode() == Opcode::Br);
    let choices = choices(segment);
    segment.tag.choices = choices.len() as u8;
    let bits = choices.into_iter().zip(CHOICES.trailing_zeros()..);
    for (condition, bit) in bits.chain(branch.map(|it| (it, PAYLOAD_SHIFT))) {
        let held = at_end.cast(Opcode::ZExt, condition, step.ty())?;
        let held = at_end.binary(Opcode::Shl, held, number(bit.into()))?;
        step = at_end.binary(Opcode::Add, step, held)?;
    }
    words.push((segment.last, step));
    words.extend(dealing::words_after(segment, is_in_task).map(|word| (segment.last, word)));
    ensure!(
        words.len() <= MAX_RESERVED_WORDS,
        "one instruction makes too many accesses to record"
    );

    let room = stream.reserve(
        Builder::before(segment.first),
        words.len(),
        segment.follows_call,
    )?;
    for (index, (before, word)) in words.into_iter().enumerate() {
        room.write(Builder::before(before), index, word)?;
    }
    if segment.tag.calls_out && synchronization(segment.last).is_none() && !may_spin(segment.last) {
        room.note_call(at_end)?;
    }
    Ok(())
}

/// The conditions of the `select`s that could become branches.
fn choices<'m>(segment: &IrSegment<'m>) -> Vec<Value<'m>> {
    let is_bit = |value: Value<'_>| value.ty().int_width() == Some(1);
    let selects =
        (segment.body.iter()).filter(|it| it.opcode() == Opcode::Select && !is_bit(it.as_value()));
    let mut conditions = Vec::new();
    for condition in selects.filter_map(|it| it.operand(0)) {
        if is_bit(condition) && !condition.is_constant() && !conditions.contains(&condition) {
            conditions.push(condition);
        }
    }
    conditions.truncate(CHOICES.count_ones() as usize);
    conditions
}

/// Whether `instruction` may spin on a host with few cores, which says nothing about the program.
fn may_spin(instruction: Instruction<'_>) -> bool {
    calls_any(
        instruction,
        &["__kmpc_", "omp_", "pthread_spin_", "pthread_mutex_"],
    )
}

fn synchronization(instruction: Instruction<'_>) -> Option<StreamEvent> {
    let name = instruction.as_call()?.called_function()?.name();
    if name == b"fork" {
        return Some(StreamEvent::Synchronize);
    }
    if name == b"wait" || memchr::memmem::find(&name, b"6Thread4join").is_some() {
        return Some(StreamEvent::Join);
    }
    let matches = |names: &[&str]| names.iter().any(|it| name.starts_with(it.as_bytes()));
    (SYNCHRONIZING.iter()).find_map(|&(event, names)| matches(names).then_some(event))
}
