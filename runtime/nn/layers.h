// The plain layers. Each loads `weight`, and perhaps `bias`, from the scope that it is given.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/backend.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {

enum class Bias { kNone, kRequired, kIfPresent };

class Embedding {
 public:
  Embedding(const WeightScope& scope, int entries, int width);

  // Every id must be below `entries`.
  void Forward(std::span<const int32_t> ids, Rows out) const;
  void AddTo(std::span<const int32_t> ids, Rows out) const;

 private:
  friend class Linear;
  Backend* backend_;
  Matrix table_;
};

class Linear {
 public:
  Linear(const WeightScope& scope, int inputs, int outputs, Bias bias)
      : Linear(scope, inputs, RowRange::All(outputs), bias) {}
  Linear(const WeightScope& scope, int inputs, RowRange outputs, Bias bias);
  Linear(Backend& backend, Matrix weight) : backend_(&backend), weight_(std::move(weight)) {}
  // Shares the embedding's table.
  explicit Linear(const Embedding& tied) : backend_(tied.backend_), weight_(tied.table_) {}

  void Forward(Rows x, Rows out, Epilogue epilogue = Epilogue::kStore) const;
  void AddTo(Rows x, Rows out) const { Forward(x, out, Epilogue::kAdd); }

  // For ops that take several layers at once.
  Projection Into(Rows out, Epilogue epilogue = Epilogue::kStore) const;
  int outputs() const { return weight_.rows; }
  Backend& backend() const { return *backend_; }

 private:
  Backend* backend_;
  Matrix weight_;
  Buffer bias_;
};

// What LayerNorm and RmsNorm share. A row wider than `size` is normalized in runs of that size.
class NormLayer {
 public:
  void Forward(Rows x, Rows out) const;

 protected:
  NormLayer(const WeightScope& scope, int size, float epsilon, bool centered, Bias bias);
  NormLayer(WeightStore& store, const std::vector<float>& weights, float epsilon);

 private:
  Backend* backend_;
  const char* trace_name_;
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

// down(gating(gate(x)) * up(x)), or with no gate down(gelu(up(x))).
struct Mlp {
  std::optional<Linear> gate;
  Linear up;
  Linear down;
  Epilogue gelu = Epilogue::kGelu;
  Gating gating = Gating::kSilu;

  // `buffer` is at least as wide as the hidden layer.
  void Forward(Rows x, Rows buffer, Rows out, Epilogue epilogue = Epilogue::kStore) const;
  void AddTo(Rows x, Rows buffer, Rows out) const { Forward(x, buffer, out, Epilogue::kAdd); }
};

}  // namespace ropewalk
