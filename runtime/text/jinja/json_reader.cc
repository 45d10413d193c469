#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/json.h"
#include "runtime/text/jinja/objects.h"

namespace ropewalk::jinja {
namespace {

// Builds values straight from the parser's events, which keeps the order of keys and meters memory.
class ValueBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit ValueBuilder(std::string_view what) : what_(what), open_(1) {}

  Value result() const { return open_[0][0]; }

  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    if (value > std::numeric_limits<int64_t>::max()) return AddBigInteger(std::to_string(value));
    return Add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& source) override {
    return source.find_first_of(".eE") == std::string::npos ? AddBigInteger(source) : Add(value);
  }
  bool string(std::string& value) override { return Add(Text(value, /*marked=*/true)); }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_array(size_t /*size*/) override {
    if (open_.size() > kMaxValueDepth) {
      FailOverLimit("{} is nested more than {} deep", what_, kMaxValueDepth);
    }
    open_.emplace_back();
    return true;
  }
  bool end_array() override { return Add(List(Close())); }

  bool start_object(size_t size) override { return start_array(size); }
  bool end_object() override {
    const Vector<Value> items = Close();
    Dict dict;
    for (size_t i = 0; i < items.size(); i += 2) dict.Set(items[i], items[i + 1]);
    return Add(std::move(dict));
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    Fail("{} is not valid JSON at byte {}", what_, position);
  }

 private:
  bool Add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  bool AddBigInteger(std::string_view digits) {
    return Add({MakeMetered<BigInteger>(Text(digits, /*marked=*/true))});
  }

  Vector<Value> Close() {
    Vector<Value> items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::string_view what_;
  std::vector<Vector<Value>> open_;  // an object's keys and values alternate
};

}  // namespace

Value ReadJson(std::string_view json, std::string_view what) {
  ValueBuilder builder(what);
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
}

}  // namespace ropewalk::jinja
