#include "runtime/text/grammar/json.h"

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/utf8.h"

namespace ropewalk::grammar {
namespace {

// The library's own builder searches an ordered object for each new key, and copies its values
// whenever it grows. Either is quadratic.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Json Result() && { return std::move(open_[0].values[0]); }
  const std::string& complaint() const { return complaint_; }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& /*source*/) override { return Add(value); }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_array(size_t /*size*/) override {
    open_.emplace_back();
    return open_.size() <= kMaxJsonDepth + 1 ||
           Fail(fmt::format("is nested more than {} deep", kMaxJsonDepth));
  }
  bool end_array() override { return Add(Close().values); }

  bool start_object(size_t size) override { return start_array(size); }
  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return open_.back().keys.size() <= kMaxJsonKeys ||
           Fail(fmt::format("has an object with more than {} keys", kMaxJsonKeys));
  }
  // A key that is repeated keeps its first place and its last value.
  bool end_object() override {
    Level level = Close();
    Json::object_t object;
    object.reserve(level.keys.size());
    std::map<std::string_view, Json*> values;
    for (size_t i = 0; i < level.keys.size(); ++i) {
      Json*& value = values[level.keys[i]];
      if (value == nullptr) value = &object.emplace_back(level.keys[i], nullptr).second;
      *value = std::move(level.values[i]);
    }
    return Add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);  // the library's own error code
    return Fail("is not valid JSON: " + RepairUtf8(cause.substr(0, 200)));
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    std::vector<Json> values;
  };

  bool Add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }
  Level Close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level;
  }
  bool Fail(std::string complaint) {
    complaint_ = std::move(complaint);
    return false;
  }

  std::vector<Level> open_ = std::vector<Level>(1);
  std::string complaint_;
};

}  // namespace

StatusOr<Json> ParseJson(std::string_view text, std::string_view what) {
  Builder builder;
  if (!Json::sax_parse(text, &builder)) return InvalidArgument("{} {}", what, builder.complaint());
  return std::move(builder).Result();
}

}  // namespace ropewalk::grammar
