#include "runtime/kv/page_label.h"

#include <xxhash.h>

#include <type_traits>

namespace ropewalk {

PageKey PageKey::Of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

PageKey PageLabel::Key() const {
  static_assert(std::has_unique_object_representations_v<PageLabel>);
  return PageKey::Of({reinterpret_cast<const char*>(this), sizeof(*this)});
}

}  // namespace ropewalk
