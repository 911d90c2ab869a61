//! A module's call graph.

use std::collections::HashMap;
use std::rc::Rc;

use crate::graph::{Components, Graph};
use crate::ir::{Call, Function, Instruction, Module};
use crate::passes::context::{Context, ModuleAnalysis};

/// The direct calls among a module's functions, declarations included. A call of an alias counts as
/// a call of the function behind it; calls through pointers have no edge.
#[derive(Debug)]
pub struct CallGraph<'m> {
    functions: Vec<Function<'m>>,
    numbers: HashMap<Function<'m>, usize>,
    graph: Graph,
}

impl<'m> Context<'m> {
    /// The module's call graph.
    pub fn call_graph(&self) -> Rc<CallGraph<'m>> {
        self.module_analysis::<CallGraph<'static>>()
    }
}

impl ModuleAnalysis for CallGraph<'static> {
    type Output<'m> = CallGraph<'m>;

    fn compute<'m>(module: &'m Module, _: &Context<'m>) -> CallGraph<'m> {
        let functions: Vec<_> = module.functions().collect();
        let numbers: HashMap<_, _> = functions.iter().copied().zip(0..).collect();
        let mut last_caller = vec![None; functions.len()];
        let mut edges = Vec::new();
        for (caller, function) in functions.iter().enumerate() {
            let callees = function
                .instructions()
                .filter_map(Instruction::as_call)
                .filter_map(target);
            for &callee in callees.filter_map(|callee| numbers.get(&callee)) {
                if last_caller[callee].replace(caller) != Some(caller) {
                    edges.push((caller, callee));
                }
            }
        }
        CallGraph {
            graph: Graph::from_edges(functions.len(), edges),
            functions,
            numbers,
        }
    }
}

fn target(call: Call<'_>) -> Option<Function<'_>> {
    call.called_function()
        .or_else(|| call.callee().as_global()?.aliasee()?.as_function())
}

impl<'m> CallGraph<'m> {
    fn functions_of(&self, numbers: &[usize]) -> Vec<Function<'m>> {
        numbers
            .iter()
            .map(|&number| self.functions[number])
            .collect()
    }

    /// Every function, in the module's order.
    pub fn functions(&self) -> &[Function<'m>] {
        &self.functions
    }

    /// The functions that `function` calls, each once.
    pub fn callees(&self, function: Function<'m>) -> Vec<Function<'m>> {
        self.functions_of(
            self.numbers
                .get(&function)
                .map_or(&[], |&number| self.graph.successors(number)),
        )
    }

    /// The functions that call `function`, each once.
    pub fn callers(&self, function: Function<'m>) -> Vec<Function<'m>> {
        self.functions_of(
            self.numbers
                .get(&function)
                .map_or(&[], |&number| self.graph.predecessors(number)),
        )
    }

    /// The groups of functions that call each other, callees first. Most hold one function.
    pub fn components(&self) -> Vec<Vec<Function<'m>>> {
        Components::new(&self.graph)
            .iter()
            .map(|members| self.functions_of(members))
            .collect()
    }
}
