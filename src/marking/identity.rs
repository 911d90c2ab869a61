//! A function's id: a hash of its name and of the structure of its optimised body. Profiles that
//! users keep hold these ids, so what goes in, and its order, must not change.
//!
//! Nothing goes in that `-g` or an edit to another function can change: no metadata, no names of
//! values or types, and not the numbers that LLVM appends to keep local names apart.
//!
//! Version 2 of the hash reads [source locations](super::locations) in their plain form. Where
//! that makes a difference, a function also has its id of version 1, so that old files still fit.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::settings::Granularity;
use super::{debug_body, locations};
use crate::format::block_map::FormerIds;
use crate::format::ids::FunctionId;
use crate::ir::{Block, Function, Global, Instruction, Linkage, Type, Value, ValueKind};

/// How far to follow constants that refer to other constants, which may form cycles.
const MAX_DEPTH: u32 = 6;

/// The ids of one function.
#[derive(Clone, Copy)]
pub struct Identity {
    pub id: FunctionId,
    /// Its ids under version 1 of the hash, if those are others.
    pub former: Option<FormerIds>,
}

impl Identity {
    /// Every id by which a file may name the function.
    pub fn all(self) -> impl Iterator<Item = FunctionId> {
        std::iter::once(self.id).chain(self.former.map(|it| FunctionId(it.function)))
    }
}

/// Gives ids to the functions of one module.
#[derive(Default)]
pub struct Identities<'m> {
    current: Hasher<'m>,
    former: Hasher<'m>,
}

impl<'m> Identities<'m> {
    /// The ids of `function`, which was compiled from the file `source`, at this granularity and
    /// loop depth. This may move one block, to the place that it has without `-g`.
    pub fn assign(
        &mut self,
        function: Function<'m>,
        source: &str,
        shape: (Granularity, u32),
    ) -> Result<Identity> {
        if self.current.source.as_deref() != Some(source) {
            self.current.source = Some(source.to_owned());
            self.current.constants.clear();
        }
        let as_found: Vec<_> = function.blocks().collect();
        let last = as_found.len().saturating_sub(1);
        let place = (debug_body::is_wrapper(function)
            .then(|| debug_body::place_of_return(&as_found)))
        .flatten();
        if let Some(place) = place {
            as_found[last].move_before(as_found[place])?;
        }
        let blocks: Vec<_> = function.blocks().collect();
        let id = self.current.assign(function, &blocks, source, shape);
        let differs = std::mem::take(&mut self.current.saw_location) || place.is_some();
        let former = differs.then(|| FormerIds {
            function: self.former.assign(function, &as_found, source, shape).0,
            moved: place.map(|place| (last as u32, place as u32)),
        });
        Ok(Identity {
            id,
            former: former.filter(|former| former.function != id.0),
        })
    }
}

/// One version of the hash.
#[derive(Default)]
struct Hasher<'m> {
    /// The file that locations are made plain for. Version 1 has none.
    source: Option<String>,
    /// Whether any location has been replaced by its plain form.
    saw_location: bool,
    types: FxHashMap<Type<'m>, u64>,
    /// Each constant's hash, and whether it holds a location that was replaced.
    constants: FxHashMap<(Value<'m>, u32), (u64, bool)>,
    taken: FxHashSet<FunctionId>,
}

#[derive(Default)]
struct Digest(Vec<u8>);

impl Digest {
    fn number(&mut self, number: impl Into<u64>) {
        self.0.extend(number.into().to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.extend(bytes.as_ref());
        self.0.push(0xff);
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}

impl<'m> Hasher<'m> {
    fn assign(
        &mut self,
        function: Function<'m>,
        blocks: &[Block<'m>],
        source: &str,
        (granularity, loop_depth): (Granularity, u32),
    ) -> FunctionId {
        let mut digest = Digest::default();
        let (name, is_local) = self.name_of(*function);
        digest.bytes(name);
        if is_local {
            // Without its folder, so that it does not matter where the build runs.
            digest.bytes(source.rsplit('/').next().unwrap_or(source));
        }
        let name_hash = digest.finish();
        digest.number(granularity as u64);
        digest.number(loop_depth);
        digest.number(self.of_type(function.value_type()));

        let mut positions = FxHashMap::default();
        let mut instructions = Vec::new();
        let mut number = |value| positions.insert(value, positions.len() as u64);
        function
            .parameters()
            .for_each(|parameter| _ = number(parameter));
        let is_wrapper = self.source.is_some() && debug_body::is_wrapper(function);
        for block in blocks {
            number(block.as_value());
            for instruction in block.instructions() {
                if is_wrapper && debug_body::is_inliners_hint(instruction) {
                    self.saw_location = true;
                    continue;
                }
                number(instruction.as_value());
                instructions.push(instruction);
            }
        }
        for instruction in instructions {
            self.add_instruction(&mut digest, instruction, &positions);
        }
        // Local twins, such as two equal OpenMP bodies, differ only in the numbers left out.
        loop {
            let id = FunctionId::of(name_hash, digest.finish());
            if self.taken.insert(id) {
                return id;
            }
            digest = Digest(id.0.to_le_bytes().to_vec());
        }
    }

    fn add_instruction(
        &mut self,
        digest: &mut Digest,
        instruction: Instruction<'m>,
        positions: &FxHashMap<Value<'m>, u64>,
    ) {
        digest.bytes(instruction.opcode().name());
        let types = [
            Some(instruction.ty()),
            instruction.allocated_type(),
            instruction.gep_source_type(),
        ];
        for ty in types.into_iter().flatten() {
            digest.number(self.of_type(ty));
        }
        let words = [
            instruction
                .int_predicate()
                .map(|predicate| predicate.name()),
            instruction
                .float_predicate()
                .map(|predicate| predicate.name()),
            instruction.ordering().map(|ordering| ordering.name()),
            instruction.is_volatile().then_some("volatile"),
        ];
        words
            .into_iter()
            .flatten()
            .for_each(|word| digest.bytes(word));
        let indices = instruction.indices().unwrap_or_default().iter().copied();
        let mask = instruction
            .shuffle_mask()
            .into_iter()
            .flatten()
            .map(i32::cast_unsigned);
        (indices.chain(mask).chain(instruction.atomic_operation())).for_each(|n| digest.number(n));

        let cases = instruction.switch_cases().map(|(value, _)| value);
        let sources = (instruction.as_phi().into_iter())
            .flat_map(|phi| phi.incoming().map(|(_, block)| block.as_value()));
        for operand in instruction.operands().chain(cases).chain(sources) {
            let position = positions.get(&operand).copied();
            digest.number(position.unwrap_or_else(|| self.of_constant(operand, MAX_DEPTH)));
        }
    }

    fn of_type(&mut self, ty: Type<'m>) -> u64 {
        if let Some(&hash) = self.types.get(&ty) {
            return hash;
        }
        let mut digest = Digest::default();
        digest.bytes(ty.kind().name());
        digest.number(ty.int_width().or(ty.address_space()).unwrap_or_default());
        digest.number(ty.element_count().unwrap_or_default());
        digest.number(ty.is_packed() || ty.is_variadic());
        for element in ty.elements() {
            digest.number(self.of_type(element));
        }
        *self.types.entry(ty).or_insert(digest.finish())
    }

    fn of_constant(&mut self, value: Value<'m>, depth: u32) -> u64 {
        let (hash, has_location) = match self.constants.get(&(value, depth)) {
            Some(&known) => known,
            None => {
                let before = std::mem::take(&mut self.saw_location);
                let hash = self.of_new_constant(value, depth);
                let entry = (hash, std::mem::replace(&mut self.saw_location, before));
                *self.constants.entry((value, depth)).or_insert(entry)
            }
        };
        self.saw_location |= has_location;
        hash
    }

    fn of_new_constant(&mut self, value: Value<'m>, depth: u32) -> u64 {
        let mut digest = Digest::default();
        digest.bytes(value.kind().name());
        let mut parts = Vec::new();
        if let Some(global) = value.as_global() {
            // A private constant, such as a string, has no name but its content.
            let content = (value.as_global_variable())
                .filter(|variable| {
                    variable.linkage() == Linkage::Private && variable.is_read_only()
                })
                .and_then(|variable| variable.initializer());
            parts.extend(content.map(|content| self.plain_text(content).unwrap_or(content)));
            if content.is_none() {
                digest.bytes(self.name_of(global).0);
            }
        } else if let Some(asm) = value.as_inline_asm() {
            digest.bytes(asm.text);
            digest.bytes(asm.constraints);
        } else if value.is_constant() && value.kind() != ValueKind::BlockAddress {
            digest.number(self.of_type(value.ty()));
            digest.number(value.gep_source_type().map_or(0, |ty| self.of_type(ty)));
            digest.bytes(value.constant_opcode().map_or("", |opcode| opcode.name()));
            digest.bytes(value.constant_data().unwrap_or_default());
            value
                .constant_words()
                .into_iter()
                .flatten()
                .for_each(|word| digest.number(word));
            let plain = self
                .source
                .as_ref()
                .and_then(|_| locations::plain_fields(value));
            self.saw_location |= plain.is_some();
            parts = plain.unwrap_or_else(|| value.operands().collect());
        }
        for part in parts.into_iter().filter(|_| depth > 0) {
            digest.number(self.of_constant(part, depth - 1));
        }
        digest.finish()
    }

    fn plain_text(&mut self, content: Value<'m>) -> Option<Value<'m>> {
        let plain = locations::plain_text(content.constant_data()?, self.source.as_ref()?)?;
        self.saw_location = true;
        Some(content.module().const_bytes(&plain))
    }

    fn name_of(&mut self, global: Global<'_>) -> (Vec<u8>, bool) {
        let (name, is_local) = stable_name(global);
        let plain = self
            .source
            .as_ref()
            .and_then(|_| debug_body::plain_name(&name));
        self.saw_location |= plain.is_some();
        (plain.unwrap_or(name), is_local)
    }
}

/// The name without the counters that LLVM adds, and whether it is local to its file.
fn stable_name(global: Global<'_>) -> (Vec<u8>, bool) {
    let mut name = global.name();
    // ThinLTO exports a local under this suffix.
    let promoted = memchr::memmem::find(&name, b".llvm.");
    name.truncate(promoted.unwrap_or(name.len()));
    let is_local = matches!(global.linkage(), Linkage::Internal | Linkage::Private);
    if !is_local && promoted.is_none() {
        return (name, false);
    }
    let is_counter = |part: &&[u8]| part.iter().all(u8::is_ascii_digit);
    let parts = name
        .split(|&byte| byte == b'.')
        .filter(|part| !is_counter(part));
    (parts.collect::<Vec<_>>().join(&b'.'), true)
}
