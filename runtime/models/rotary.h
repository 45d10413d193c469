// A model's rotary embedding, on its device.
#pragma once

#include "kernels/backend.h"
#include "runtime/models/rope_config.h"
#include "runtime/nn/activations.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {

class Rotary {
 public:
  Rotary(const RopeConfig& config, WeightStore& store);

  // Fills angles.own, and angles.kept if a run is shifted.
  void Prepare(const Step& step, Activations& act, const Angles& angles) const;

 private:
  Backend* backend_;
  Buffer frequencies_;
  float magnitude_;
};

}  // namespace ropewalk
