// The plain layers. Each loads `weight`, and perhaps `bias`, from the scope that it is given.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/nn/pass.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk::nn {

enum class Bias { kNone, kRequired, kIfPresent };

class Embedding {
 public:
  Embedding(const WeightScope& scope, int entries, int width);

  // Every id must be below `entries`.
  void Forward(const Pass& pass, std::span<const int32_t> ids, Rows out, bool add = false) const;
  const Matrix& table() const { return table_; }

 private:
  Matrix table_;
};

// Where a step's tokens become a model's first rows: those of token_embd, times `gain`.
class TokenEmbedding {
 public:
  TokenEmbedding(const WeightScope& root, int vocab_size, int width, float gain = 1)
      : embedding_(root / "token_embd", vocab_size, width), gain_(gain) {}

  void Forward(const Pass& pass, Rows out) const;
  const Matrix& table() const { return embedding_.table(); }

 private:
  Embedding embedding_;
  float gain_;
};

class Linear {
 public:
  Linear(const WeightScope& scope, int inputs, int outputs, Bias bias)
      : Linear(scope, inputs, RowRange::All(outputs), bias) {}
  Linear(const WeightScope& scope, int inputs, RowRange outputs, Bias bias);
  Linear(Needs& needs, Matrix weight);

  void Forward(const Pass& pass, Rows x, Rows out, Epilogue epilogue = Epilogue::kStore) const;

  // For ops that take several layers at once.
  Projection Into(Rows out, Epilogue epilogue = Epilogue::kStore) const;
  int outputs() const { return weight_.rows; }

 private:
  Matrix weight_;
  Buffer bias_;
};

// What LayerNorm and RmsNorm share. A row wider than `size` is normalized in runs of that size.
class NormLayer {
 public:
  void Forward(const Pass& pass, Rows x, Rows out) const;

 protected:
  NormLayer(const WeightScope& scope, int size, float epsilon, bool centered, Bias bias);
  NormLayer(WeightStore& store, const std::vector<float>& weights, float epsilon);

 private:
  Buffer weight_;
  Buffer bias_;
  Norm norm_;
};

class LayerNorm : public NormLayer {
 public:
  LayerNorm(const WeightScope& scope, int size, float epsilon, Bias bias)
      : NormLayer(scope, size, epsilon, /*centered=*/true, bias) {}
};

class RmsNorm : public NormLayer {
 public:
  RmsNorm(const WeightScope& scope, int size, float epsilon)
      : NormLayer(scope, size, epsilon, /*centered=*/false, Bias::kNone) {}
  // Its weights are those of the named tensor, times `gain`.
  RmsNorm(WeightStore& store, const std::string& name, int size, float epsilon, float gain);
  // It has no weights.
  RmsNorm(WeightStore& store, int size, float epsilon)
      : NormLayer(store, std::vector(size, 1.0F), epsilon) {}
};

// One branch of a block. It mixes tokens, as attention does, or a token's values, as an MLP does.
class Mixer {
 public:
  virtual ~Mixer() = default;

  // `out` becomes the result, or with `add` gains it. Both are as wide as the model.
  virtual void Forward(const Pass& pass, Rows x, Rows out, bool add) const = 0;
};

inline Epilogue StoreOrAdd(bool add) { return add ? Epilogue::kAdd : Epilogue::kStore; }

// down(gating(gate(x)) * up(x)), or with no gate down(gelu(up(x))).
class Mlp final : public Mixer {
 public:
  struct Parts {
    std::optional<Linear> gate;
    Linear up;
    Linear down;
    Epilogue gelu = Epilogue::kGelu;
    Gating gating = Gating::kSilu;
  };

  Mlp(Needs& needs, Parts parts);

  // `out` may be x.
  void Forward(const Pass& pass, Rows x, Rows out, bool add) const override;

 private:
  Parts parts_;
  Scratch hidden_;
};

}  // namespace ropewalk::nn
