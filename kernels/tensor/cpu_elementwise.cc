#include <algorithm>
#include <cstring>

#include "kernels/tensor/code.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/cpu_loops.h"

namespace ropewalk::tensor {
namespace {

constexpr int kRegisterBytes = 2048;
// A block stops at the end of a row this long, so that its operands can be used where they lie.
constexpr int64_t kLongRow = 128;
constexpr int kOutput = ElementwiseKernel::kOutput;

class BlockRunner {
 public:
  explicit BlockRunner(const ElementwiseKernel& kernel)
      : kernel_(kernel), code_(kernel.code), walk_(kernel.walk) {
    for (int i = 0; i < code_.length; ++i) {
      if (code_.instructions[i].opcode != Opcode::kConstant)
        loops_[i] = LoopOf(code_.instructions[i]);
    }
    for (int input = 0; input < code_.inputs; ++input) Classify(input);
    Classify(kOutput);
  }

  void Run(int64_t begin, int64_t end) {
    const int64_t row = walk_.sizes[walk_.rank - 1];
    capacity_ = std::min<int64_t>(kRegisterBytes / SizeOf(code_.widest), end - begin);
    for (begin_ = begin; begin_ < end; begin_ += count_) {
      const int64_t left_in_row = row - begin_ % row;
      count_ = std::min<int64_t>(capacity_, end - begin_);
      if (row >= kLongRow) count_ = std::min<int64_t>(count_, left_in_row);
      in_one_row_ = count_ <= left_in_row;
      for (int64_t fold = kernel_.first_fold; fold < kernel_.end_fold; ++fold) RunBlock(fold);
    }
  }

 private:
  struct Access {
    bool dense = true;    // consecutive indexes are consecutive in memory
    bool uniform = true;  // one value throughout
    bool loaded = false;
  };

  void Classify(int operand) {
    Access& access = access_[operand];
    int64_t dense_stride = 1;
    for (int axis = walk_.rank - 1; axis >= 0; dense_stride *= walk_.sizes[axis--]) {
      const int64_t stride = walk_.strides[operand][axis];
      access.dense = access.dense && stride == dense_stride;
      access.uniform = access.uniform && stride == 0;
    }
    const bool moves = operand < ElementwiseKernel::kFoldedInputs && kernel_.folds.count() > 1;
    if (moves || kernel_.operands[operand].data == kernel_.operands[kOutput].data) {
      access.uniform = false;
    }
  }

  // The block's place in memory, or null if it is not in one piece.
  std::byte* Piece(int operand, std::byte* data) const {
    const int size = SizeOf(kernel_.types[operand]);
    if (access_[operand].dense) return data + begin_ * size;
    const bool whole = count_ == 1 || (in_one_row_ && walk_.InnerStride(operand) == 1);
    return whole ? data + walk_.Offset(operand, begin_) * size : nullptr;
  }

  void LoadOffsets(int input, int64_t base) {
    const int64_t stride = walk_.InnerStride(input);
    walk_.ForEachRun<1>(input, begin_, begin_ + count_,
                        [&](int64_t index, int64_t length, const int64_t* offset) {
                          auto* to = reinterpret_cast<int64_t*>(storage_[input]) + (index - begin_);
                          for (int64_t i = 0; i < length; ++i) to[i] = base + *offset + i * stride;
                        });
  }

  const std::byte* LoadInput(int input, int64_t fold) {
    Access& access = access_[input];
    if (access.loaded) return storage_[input];
    int64_t base = kernel_.operands[input].offset;
    if (input < ElementwiseKernel::kFoldedInputs) base += kernel_.folds.Offset(input, fold);
    if (kernel_.operands[input].data == nullptr) return LoadOffsets(input, base), storage_[input];

    const Type type = kernel_.types[input];
    const int size = SizeOf(type);
    const bool wide = type == WideType(type);
    std::byte* data = kernel_.operands[input].data + base * size;
    std::byte* gathered = wide ? storage_[input] : staging_;
    const std::byte* values = access.uniform ? nullptr : Piece(input, data);
    if (access.uniform) {
      CopyRun(size, data, 0, gathered, 1, capacity_);
      access.loaded = true;
    } else if (values == nullptr) {
      walk_.ForEachRun<1>(input, begin_, begin_ + count_,
                          [&](int64_t index, int64_t length, const int64_t* offset) {
                            CopyRun(size, data + *offset * size, walk_.InnerStride(input),
                                    gathered + (index - begin_) * size, 1, length);
                          });
    } else {
      streams_[stream_count_++] = {values + count_ * size, count_ * size};
    }
    if (values == nullptr) values = gathered;
    if (wide) return values;
    WideningLoop(type)(values, storage_[input], access.uniform ? capacity_ : count_);
    return storage_[input];
  }

  // Memory would stand idle while the block is worked on, so each instruction asks for a share of
  // the next one.
  void Prefetch(int instruction) const {
    for (int i = 0; i < stream_count_; ++i) {
      const int share = RoundUp(DivideUp<int>(streams_[i].bytes, code_.length), 64);
      const int end = std::min(share * (instruction + 1), streams_[i].bytes);
      for (int at = share * instruction; at < end; at += 64)
        __builtin_prefetch(streams_[i].next + at);
    }
  }

  void RunBlock(int64_t fold) {
    stream_count_ = 0;
    for (int input = 0; input < code_.inputs; ++input) registers_[input] = LoadInput(input, fold);

    const Type type = kernel_.types[kOutput];
    const int size = SizeOf(type);
    std::byte* data = kernel_.operands[kOutput].data + kernel_.operands[kOutput].offset * size;
    std::byte* piece = Piece(kOutput, data);
    const bool streaming = code_.length > 1 && count_ >= kLongRow;
    if (piece != nullptr) streams_[stream_count_++] = {piece + count_ * size, count_ * size};
    for (int i = 0; i < code_.length; ++i) {
      const Instruction& step = code_.instructions[i];
      const bool stores = i + 1 == code_.length && step.result == code_.result &&
                          piece != nullptr && type == WideType(type);
      std::byte* result = stores ? piece : storage_[step.result];
      if (streaming) Prefetch(i);
      if (step.opcode == Opcode::kConstant) {
        CopyRun(SizeOf(step.type), reinterpret_cast<const std::byte*>(&code_.constants[step.x]), 0,
                result, 1, count_);
      } else {
        loops_[i](registers_[step.x], registers_[step.y], registers_[step.flag], result, count_,
                  step.type, kernel_.fault);
      }
      registers_[step.result] = result;
    }

    const std::byte* result = registers_[code_.result];
    if (result == piece) return;
    NarrowingLoop(type)(result, piece != nullptr ? piece : staging_, count_);
    if (piece != nullptr) return;
    walk_.ForEachRun<1>(kOutput, begin_, begin_ + count_,
                        [&](int64_t index, int64_t length, const int64_t* offset) {
                          CopyRun(size, staging_ + (index - begin_) * size, 1,
                                  data + *offset * size, walk_.InnerStride(kOutput), length);
                        });
  }

  struct Stream {
    const std::byte* next;
    int bytes;
  };

  const ElementwiseKernel& kernel_;
  const Code& code_;
  const Walk<kOutput + 1>& walk_;
  int capacity_ = 0;
  int64_t begin_ = 0;
  int count_ = 0;
  bool in_one_row_ = false;
  int stream_count_ = 0;
  Access access_[kOutput + 1];
  // The rest is left uninitialized, since a tiny op touches almost none of it.
  Stream streams_[kOutput + 1];
  FunctorLoop loops_[Code::kMaxInstructions];
  const std::byte* registers_[Code::kRegisters];
  alignas(64) std::byte staging_[kRegisterBytes];
  alignas(64) std::byte storage_[Code::kRegisters][kRegisterBytes];
};

}  // namespace

void RunRange(const ElementwiseKernel& kernel, int64_t begin, int64_t end) {
  BlockRunner runner(kernel);
  runner.Run(begin, end);
}

}  // namespace ropewalk::tensor
