// The benchmark's baseline: a clang plugin in the style of PIMProf's. Ids are hashes of printed IR,
// and every block gets two 30-byte markers.
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace {

uint64_t hashOfText(const Value &value) {
  std::string text;
  raw_string_ostream(text) << value;
  return xxh3_64bits(text);
}

void mark(BasicBlock::iterator before, uint64_t command, uint64_t function, uint64_t block) {
  IRBuilder<> builder(before->getParent(), before);
  Type *word = builder.getInt64Ty();
  auto *type = FunctionType::get(builder.getVoidTy(), {word, word, word}, false);
  auto *marker = InlineAsm::get(type, "mov $0,%rax\nmovabs $1,%rbx\nmovabs $2,%rcx\nxchg %bx,%bx",
                                "i,i,i,~{rax},~{rbx},~{rcx}", true);
  builder.CreateCall(marker, {builder.getInt64(command), builder.getInt64(function),
                              builder.getInt64(block)});
}

struct Classic : PassInfoMixin<Classic> {
  static bool isRequired() { return true; }

  static PreservedAnalyses run(Module &module, ModuleAnalysisManager & /*analyses*/) {
    for (Function &function : module) {
      if (function.isDeclaration())
        continue;
      const uint64_t id = hashOfText(function);
      for (BasicBlock &block : function) {
        const uint64_t blockId = hashOfText(block);
        mark(block.getFirstInsertionPt(), 1024, id, blockId);
        mark(block.getTerminator()->getIterator(), 1025, id, blockId);
      }
    }
    return PreservedAnalyses::none();
  }
};

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "classic", "1", [](PassBuilder &builder) {
            builder.registerOptimizerLastEPCallback(
                [](ModulePassManager &passes, OptimizationLevel, ThinOrFullLTOPhase) {
                  passes.addPass(Classic());
                });
          }};
}
