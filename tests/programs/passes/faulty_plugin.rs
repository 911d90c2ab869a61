//! A plugin whose passes go wrong in each way, for the tests.

use pimcc::prelude::*;

fn panics<'m>(_: Function<'m>, _: &Context<'m>) -> Result<Changed> {
    panic!("out of ideas")
}

fn refuses<'m>(_: Function<'m>, cx: &Context<'m>) -> Result<Changed> {
    writeln!(cx, "about to refuse");
    bail!("not today")
}

fn breaks<'m>(block: Block<'m>, _: &Context<'m>) -> Result<Changed> {
    block.terminator().context("no terminator")?.erase()?;
    Ok(Changed::Yes)
}

fn fibs<'m>(module: &'m Module, _: &Context<'m>) -> Result<Changed> {
    module.add_c_string("edited in secret")?;
    Ok(Changed::No)
}

pimcc::export_passes![
    Pass::function("panics", panics),
    Pass::function("refuses", refuses),
    Pass::block("breaks", breaks),
    Pass::module("fibs", fibs),
];
