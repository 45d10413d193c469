#include "runtime/kv/store/page_label.h"

#include <openssl/sha.h>
#include <xxhash.h>

#include <cstring>
#include <type_traits>

namespace ropewalk::kv::store {

static_assert(std::has_unique_object_representations_v<PageLabel>);

PageKey PageKey::Of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  PageKey key;
  std::memcpy(&key.high, digest.data(), sizeof(key.high));
  std::memcpy(&key.low, digest.data() + sizeof(key.high), sizeof(key.low));
  return key;
}

PageKey PageLabel::Key() const {
  return PageKey::Of({reinterpret_cast<const char*>(this), sizeof(*this)});
}

size_t PageHash::operator()(const PageLabel& label) const {
  return XXH3_64bits(&label, sizeof(label));
}

}  // namespace ropewalk::kv::store
