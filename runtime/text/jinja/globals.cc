// The functions that Jinja and transformers give to every template.
#include <array>
#include <ctime>
#include <string>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

constexpr int64_t kMaxRaisedCharacters = 1000;
constexpr size_t kMaxTimeBytes = 1000;

Value Range(const Value& /*self*/, const Arguments& arguments) {
  const Parameters p(arguments, {"start", "stop", "step"}, 1);
  const int64_t stop = p[p.Has(1) ? 1 : 0].AsInteger();
  const int64_t step = p.IntegerOr(2, 1);
  if (step == 0) Fail("a range's step cannot be zero");
  Vector<Value> items;
  for (int64_t i = p.Has(1) ? p[0].AsInteger() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == kMaxRange) FailOverLimit("a range has more than {} items", kMaxRange);
    items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return List(std::move(items), List::kRange);
}

Dict DictFrom(const Arguments& arguments) {
  if (arguments.positional.size() > 1) Fail("'{}' takes at most one mapping", arguments.callee);
  Dict dict;
  for (const Value& source : arguments.positional) {
    for (const Value& item : source.dict() ? source.dict()->View(List::kItems) : Iterate(source)) {
      const List pair = Iterate(item);
      if (pair.size() != 2) Fail("'{}' needs pairs of a key and a value", arguments.callee);
      dict.Set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : arguments.named.entries()) dict.Set(key, value);
  return dict;
}

Value MakeDict(const Value& /*self*/, const Arguments& arguments) { return DictFrom(arguments); }

Value MakeNamespace(const Value& /*self*/, const Arguments& arguments) {
  return Namespace::Make(DictFrom(arguments));
}

Value RaiseException(const Value& /*self*/, const Arguments& arguments) {
  const Text message = ToText(Parameters(arguments, {"message"}, 1)[0]);
  const size_t size = ByteOffset(message.view(), kMaxRaisedCharacters);
  throw Error(Error::kRaised, std::string(message.view().substr(0, size)));
}

Value StrftimeNow(const Value& microseconds, const Arguments& arguments) {
  const Text format = Parameters(arguments, {"format"}, 1)[0].AsText();
  Budget::Spend(100 + format.size());
  // Starts with a space because strftime returns 0 both for no output and for too much.
  std::string pattern = " ";
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view next = format.view().substr(i, format.view()[i] == '%' ? 2 : 1);
    // Python fills these in itself, and its now() has no zone.
    if (next == "%f") {
      pattern += fmt::format("{:06}", microseconds.AsInteger() % 1'000'000);
    } else if (next != "%z" && next != "%Z") {
      pattern += next;
    }
    i += next.size() - 1;
  }
  const std::time_t seconds = microseconds.AsInteger() / 1'000'000;
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, kMaxTimeBytes + 2> buffer{};
  const size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  if (size == 0) FailOverLimit("a formatted time is longer than {} bytes", kMaxTimeBytes);
  return Text({buffer.data() + 1, size - 1}, format.HasMarks());
}

}  // namespace

Dict GlobalFunctions(std::chrono::system_clock::time_point now) {
  const int64_t microseconds =
      std::chrono::duration_cast<std::chrono::microseconds>(now.time_since_epoch()).count();
  Dict functions;
  functions.Set(Text("dict"), Function::Make(MakeDict));
  functions.Set(Text("namespace"), Function::Make(MakeNamespace));
  functions.Set(Text("raise_exception"), Function::Make(RaiseException));
  functions.Set(Text("range"), Function::Make(Range));
  functions.Set(Text("strftime_now"), Function::Make(StrftimeNow, microseconds));
  return functions;
}

}  // namespace ropewalk::jinja
