#include "kernels/cuda/model/tiles.h"

namespace ropewalk::kernels::cuda::model {

GatedProduct::GatedProduct(const Matrix& gate, const Matrix& up, const Product& product,
                           Gating gating)
    : gate_(gate),
      up_(up),
      product_(product),
      targets_{product.targets[0], product.targets[1]},
      gating_(gating) {
  const int64_t tokens = product.x.count;
  const int rows = targets_[1].rows;
  joins_ =
      gate.type == up.type && gate.rounded == up.rounded && InputForms().Add(up).any() &&
      product.meeting.Holds(DivideUp<int64_t>(tokens, kTileTokens) * DivideUp(rows, kChunkColumns),
                            tokens * Rows::Stride(rows));
  targets_[0].epilogue = targets_[1].epilogue = Epilogue::kStore;
  targets_[0].out = joins_ ? product.meeting.floats : targets_[1].out;
  targets_[1].gated = !joins_;
  targets_[1].gating = gating;
}

void GatedProduct::Begin(const Launcher& launch) const {
  if (joins_) return;
  Product opening = product_;
  opening.targets = {targets_, 1};
  launch(Multiply(gate_, opening));
}

KernelLaunch GatedProduct::Last(const Preparation& into) const {
  Product last = product_;
  last.targets = std::span(targets_).last(joins_ ? 2 : 1);
  if (joins_) last.join = {true, gating_, into};
  return Multiply(up_, last);
}

}  // namespace ropewalk::kernels::cuda::model
