// A plugin for LLVM's own pass manager, which only defines an option.
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/CommandLine.h"

static const llvm::cl::opt<int> level("demo-level");

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "demo", "1", [](llvm::PassBuilder &) {}};
}
