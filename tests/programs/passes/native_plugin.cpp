// A C++ pass plugin that reports, last in clang's optimiser, what has been added to the module.
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

struct Inspect : PassInfoMixin<Inspect> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    bool marked = false;
    for (Function &function : module)
      for (Instruction &instruction : instructions(function))
        if (auto *call = dyn_cast<CallBase>(&instruction)) marked |= call->isInlineAsm();
    errs() << "native: traced=" << (module.getFunction("puts") != nullptr) << " marked=" << marked << "\n";
    return PreservedAnalyses::all();
  }
};

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "inspect", "1", [](PassBuilder &builder) {
            builder.registerOptimizerLastEPCallback(
                [](ModulePassManager &passes, auto, auto) { passes.addPass(Inspect()); });
          }};
}
