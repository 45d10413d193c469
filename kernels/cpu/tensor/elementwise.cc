#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "kernels/cpu/tensor/loops.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

constexpr int kRegisterBytes = 4096;
constexpr int kLine = 64;
// A block stops at the end of a row this long, so that its operands can be used where they lie.
constexpr int64_t kLongRow = 128;
// A larger output would leave the cache before anything read it.
constexpr int64_t kCachedBytes = 32 << 20;
constexpr int kOutput = tensor::ElementwiseKernel::kOutput;

// Writes whole lines to memory without first reading them into the cache.
void CopyPastCache(const std::byte* from, std::byte* to, int bytes) {
#if defined(__x86_64__)
  if ((reinterpret_cast<uintptr_t>(to) | bytes) % kLine == 0) {
    for (int line = 0; line < bytes; line += kLine) {
      RW_UNROLL
      for (int i = 0; i < kLine; i += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + line + i),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + line + i)));
      }
    }
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

void FinishCopiesPastCache() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

class BlockRunner {
 public:
  BlockRunner(const tensor::ElementwiseKernel& kernel, int64_t items, bool wide_vectors)
      : kernel_(kernel),
        code_(kernel.code),
        walk_(kernel.walk),
        capacity_(std::min<int64_t>(kRegisterBytes / tensor::SizeOf(code_.widest), items)) {
    for (int i = 0; i < code_.length; ++i) {
      const tensor::Instruction& step = code_.instructions[i];
      loops_[i] = step.opcode != tensor::Opcode::kConstant ? LoopOf(step, wide_vectors) : nullptr;
    }
    Classify(kOutput);
    const Operand& output = operands_[kOutput];
    past_cache_ = output.conversion == nullptr && walk_.count() * output.size > kCachedBytes;
    for (int input = 0; input < code_.inputs; ++input) {
      Classify(input);
      past_cache_ = past_cache_ && !operands_[input].is_output;
    }
  }

  void Run(int64_t begin, int64_t end) {
    const int64_t row = walk_.sizes[walk_.rank - 1];
    int64_t left_in_row = row - begin % row;
    for (begin_ = begin; begin_ < end; begin_ += count_) {
      count_ = std::min<int64_t>(capacity_, end - begin_);
      if (row >= kLongRow) count_ = std::min<int64_t>(count_, left_in_row);
      FindPiece(kOutput, count_ <= left_in_row);
      for (int input = 0; input < code_.inputs; ++input) FindPiece(input, count_ <= left_in_row);
      for (int64_t fold = kernel_.first_fold; fold < kernel_.end_fold; ++fold) {
        LoadInputs(fold, begin_ == begin);
        Compute();
      }
      left_in_row -= count_;
      if (left_in_row <= 0) left_in_row = row + left_in_row % row;
    }
    if (past_cache_) FinishCopiesPastCache();
  }

 private:
  struct Operand {
    std::byte* data;            // null for an input that counts offsets
    std::byte* piece;           // the block before any fold, or null if it is not in one piece
    ConversionLoop conversion;  // null for a wide type
    int size;
    int prefetch_bytes;  // for each instruction
    bool dense;          // consecutive indexes are consecutive in memory
    bool uniform;        // one value throughout
    bool moves;          // from fold to fold
    bool is_output;
  };

  struct Stream {
    const std::byte* next;
    const std::byte* end;
    int share;
  };

  void Classify(int index) {
    const tensor::Type type = kernel_.types[index];
    Operand& operand = operands_[index];
    std::byte* data = kernel_.operands[index].data;
    operand.size = tensor::SizeOf(type);
    operand.data = data != nullptr ? data + kernel_.operands[index].offset * operand.size : nullptr;
    operand.conversion = type == tensor::WideType(type) ? nullptr
                         : index == kOutput             ? NarrowingLoop(type)
                                                        : WideningLoop(type);
    operand.prefetch_bytes =
        RoundUp(DivideUp(capacity_ * operand.size, std::max<int>(code_.length, 1)), kLine);
    operand.moves =
        index < tensor::ElementwiseKernel::kFoldedInputs && kernel_.folds.InnerStride(index) != 0;
    operand.is_output = data == kernel_.operands[kOutput].data;
    operand.dense = true;
    operand.uniform = !operand.moves && !operand.is_output && data != nullptr;
    int64_t dense_stride = 1;
    for (int axis = walk_.rank - 1; axis >= 0; dense_stride *= walk_.sizes[axis--]) {
      operand.dense = operand.dense && walk_.strides[index][axis] == dense_stride;
      operand.uniform = operand.uniform && walk_.strides[index][axis] == 0;
    }
  }

  void FindPiece(int index, bool in_one_row) {
    Operand& operand = operands_[index];
    const bool whole =
        operand.dense || count_ == 1 || (in_one_row && walk_.InnerStride(index) == 1);
    if (!whole || operand.uniform || operand.data == nullptr) {
      operand.piece = nullptr;
    } else {
      operand.piece =
          operand.data + (operand.dense ? begin_ : walk_.Offset(index, begin_)) * operand.size;
    }
  }

  // Calls visit(place in the block, offset in the operand, length) for each run of the block.
  template <typename Visit>
  void ForEachRun(int index, const Visit& visit) const {
    walk_.ForEachRun<1>(index, begin_, begin_ + count_,
                        [&](int64_t item, int64_t length, const int64_t* offset) {
                          visit(item - begin_, *offset, length);
                        });
  }

  // `shift` is the fold's offset.
  const std::byte* Load(int input, int64_t shift) {
    const Operand& operand = operands_[input];
    const int64_t stride = walk_.InnerStride(input);
    const int size = operand.size;
    std::byte* own = storage_[input];
    if (operand.data == nullptr) {
      ForEachRun(input, [&](int64_t at, int64_t offset, int64_t length) {
        int64_t value = kernel_.operands[input].offset + shift + offset;
        int64_t* to = reinterpret_cast<int64_t*>(own) + at;
        for (int64_t i = 0; i < length; ++i, value += stride) to[i] = value;
      });
      return own;
    }
    std::byte* gathered = operand.conversion != nullptr ? staging_ : own;
    if (operand.uniform) {
      CopyRun(size, operand.data, 0, gathered, 1, capacity_);
    } else if (operand.piece == nullptr) {
      ForEachRun(input, [&](int64_t at, int64_t offset, int64_t length) {
        CopyRun(size, operand.data + (shift + offset) * size, stride, gathered + at * size, 1,
                length);
      });
    }
    const std::byte* values = operand.piece != nullptr ? operand.piece + shift * size : gathered;
    if (operand.conversion == nullptr) return values;
    operand.conversion(values, own, operand.uniform ? capacity_ : count_);
    return own;
  }

  void LoadInputs(int64_t fold, bool first_block) {
    stream_count_ = 0;
    const bool first_fold = fold == kernel_.first_fold;
    for (int input = 0; input < code_.inputs; ++input) {
      const Operand& operand = operands_[input];
      if (operand.moves) {
        const int64_t shift = kernel_.folds.Offset(input, fold);
        registers_[input] = Load(input, shift);
        const int64_t step = kernel_.folds.InnerStride(input);
        if (step > count_ && fold + 1 < kernel_.end_fold) Expect(operand, shift + step);
      } else if (first_fold ? first_block || !operand.uniform : operand.is_output) {
        registers_[input] = Load(input, 0);
        if (first_fold && code_.length > 1) Expect(operand, count_);
      }
    }
    if (first_fold && code_.length > 1 && !past_cache_) Expect(operands_[kOutput], count_);
  }

  // Memory would stand idle while a block is worked on, so each instruction asks for a share of
  // what comes next: a block that lies `shift` elements on.
  void Expect(const Operand& operand, int64_t shift) {
    if (operand.piece == nullptr || count_ < kLongRow) return;
    const std::byte* next = operand.piece + shift * operand.size;
    streams_[stream_count_++] = {next, next + count_ * operand.size, operand.prefetch_bytes};
  }

  void Prefetch() {
    for (int i = 0; i < stream_count_; ++i) {
      Stream& stream = streams_[i];
      const std::byte* end = std::min(stream.next + stream.share, stream.end);
      const std::byte* line = stream.next;
      for (; line < end; line += kLine) __builtin_prefetch(line);
      stream.next = line;
    }
  }

  void Compute() {
    const Operand& output = operands_[kOutput];
    const bool direct = output.piece != nullptr && output.conversion == nullptr && !past_cache_;
    for (int i = 0; i < code_.length; ++i) {
      const tensor::Instruction& step = code_.instructions[i];
      const bool stores = direct && i + 1 == code_.length && step.result == code_.result;
      std::byte* result = stores ? output.piece : storage_[step.result];
      Prefetch();
      if (loops_[i] == nullptr) {
        CopyRun(tensor::SizeOf(step.type),
                reinterpret_cast<const std::byte*>(&code_.constants[step.x]), 0, result, 1, count_);
      } else {
        loops_[i](registers_[step.x], registers_[step.y], registers_[step.flag], result, count_,
                  step.type, kernel_.fault);
      }
      registers_[step.result] = result;
    }
    if (registers_[code_.result] != output.piece) Store(registers_[code_.result]);
  }

  void Store(const std::byte* result) {
    const Operand& output = operands_[kOutput];
    const int size = output.size;
    if (output.conversion != nullptr) {
      output.conversion(result, output.piece != nullptr ? output.piece : staging_, count_);
      result = staging_;
    } else if (output.piece != nullptr) {
      past_cache_ ? CopyPastCache(result, output.piece, count_ * size)
                  : CopyRun(size, result, 1, output.piece, 1, count_);
    }
    if (output.piece != nullptr) return;
    ForEachRun(kOutput, [&](int64_t at, int64_t offset, int64_t length) {
      CopyRun(size, result + at * size, 1, output.data + offset * size, walk_.InnerStride(kOutput),
              length);
    });
  }

  const tensor::ElementwiseKernel& kernel_;
  const tensor::Code& code_;
  const tensor::Walk<kOutput + 1>& walk_;
  const int capacity_;
  bool past_cache_ = false;
  int64_t begin_ = 0;
  int count_ = 0;
  int stream_count_ = 0;
  // The rest is left uninitialized, since a tiny op touches almost none of it.
  Operand operands_[kOutput + 1];
  Stream streams_[kOutput + 1];
  FunctorLoop loops_[tensor::Code::kMaxInstructions];
  const std::byte* registers_[tensor::Code::kRegisters];
  alignas(kLine) std::byte staging_[kRegisterBytes];
  // The extra line keeps registers from falling into the same sets of the cache.
  alignas(kLine) std::byte storage_[tensor::Code::kRegisters][kRegisterBytes + kLine];
};

}  // namespace

void RunRange(const tensor::ElementwiseKernel& kernel, int64_t begin, int64_t end,
              bool wide_vectors) {
  BlockRunner runner(kernel, end - begin, wide_vectors);
  runner.Run(begin, end);
}

}  // namespace ropewalk::kernels::cpu::tensors
