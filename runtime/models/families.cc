// The one table of families.
#include "runtime/models/family.h"

namespace ropewalk::models {

extern const Family kBert, kGemma3, kGemma4, kGpt2, kGptOss, kLlama, kPhi3, kQwen2, kQwen3,
    kQwen3Moe, kQwen35, kQwen35Moe, kSmolLm3;

std::span<const Family* const> AllFamilies() {
  static constexpr const Family* kAll[] = {&kBert,   &kGemma3,    &kGemma4, &kGpt2,  &kGptOss,
                                           &kLlama,  &kPhi3,      &kQwen2,  &kQwen3, &kQwen3Moe,
                                           &kQwen35, &kQwen35Moe, &kSmolLm3};
  return kAll;
}

}  // namespace ropewalk::models
