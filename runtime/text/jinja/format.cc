
#include <algorithm>
#include <cmath>
#include <string>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

constexpr int64_t kMaxFloatPrecision = 100;

struct Spec {
  Text fill = Text(" ");
  char align = 0;  // one of < > ^, or = to pad between the sign and the digits
  char sign = '-';
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

// Reads a format from left to right.
class Cursor {
 public:
  explicit Cursor(Text text) : rest(std::move(text)) {}

  // Takes the next byte if it is one of `choices`, or else returns 0.
  char Accept(std::string_view choices) {
    Budget::Spend();
    if (rest.empty() || choices.find(rest.view()[0]) == kNotFound) return 0;
    return Take(1).view()[0];
  }

  Text Take(size_t count) {
    Text taken = rest.Slice(0, count);
    rest = rest.From(count);
    return taken;
  }

  Text TakeUntil(std::string_view stops) {
    const size_t count = std::min(rest.view().find_first_of(stops), rest.size());
    Budget::SpendOnScan(2 * count);
    return Take(count);
  }

  int64_t TakeNumber() {
    int64_t number = 0;
    while (const char digit = Accept("0123456789")) {
      number = std::min<int64_t>(number * 10 + (digit - '0'), kMaxTextBytes + 1);
    }
    return number;
  }

  void TakeWidthAndPrecision(Spec& spec) {
    spec.width = TakeNumber();
    if (Accept(".")) spec.precision = TakeNumber();
  }

  Text rest;
};

[[noreturn]] void FailFormat(const Text& format) {
  FailUnsupported("the format {} is not supported", Quoted(format.view()));
}

// A number without its sign.
std::string Digits(const Value& number, const Spec& spec) {
  if (std::string_view("dxXob").find(spec.type) != kNotFound) {
    const auto bits = static_cast<uint64_t>(number.AsInteger());
    return fmt::format(fmt::runtime(std::string("{:") + spec.type + "}"),
                       number.AsInteger() < 0 ? -bits : bits);
  }
  if (spec.precision > kMaxFloatPrecision) {
    FailOverLimit("a number's precision is more than {} digits", kMaxFloatPrecision);
  }
  Budget::Spend(64);
  return fmt::format(fmt::runtime(std::string("{:.{}") + spec.type + "}"),
                     std::abs(number.AsNumber()), spec.precision < 0 ? 6 : spec.precision);
}

Text Apply(const Value& value, const Spec& spec) {
  Text sign;
  Text body;
  char align = spec.align ? spec.align : '>';
  if (spec.type == 's' || (spec.type == 0 && !value.is_int() && !value.is_float())) {
    body = ToText(value);
    if (spec.precision >= 0) body = body.Slice(0, ByteOffset(body.view(), spec.precision));
    if (spec.align == 0) align = '<';
  } else {
    const bool negative = std::signbit(value.AsNumber());
    if (negative || spec.sign != '-') sign = Text(std::string(1, negative ? '-' : spec.sign));
    body = spec.type ? Text(Digits(value, spec)) : Repr(negative ? Negate(value) : value);
  }
  if (align == '=') return sign.Append(Pad(body, spec.width - sign.size(), spec.fill, Side::kLeft));
  const Side side = align == '^' ? Side::kBoth : align == '<' ? Side::kRight : Side::kLeft;
  return Pad(sign.Append(body), spec.width, spec.fill, side);
}

Spec TakePercentSpec(Cursor& cursor) {
  Spec spec{.align = '>'};
  while (const char flag = cursor.Accept("-0+ ")) {
    if (flag == '-') spec.align = '<';
    if (flag == '0' && spec.align != '<') spec.align = '=';
    if (flag == '+' || (flag == ' ' && spec.sign != '+')) spec.sign = flag;
  }
  cursor.TakeWidthAndPrecision(spec);
  spec.type = cursor.Accept("srdixXofeEgG");
  if (spec.type == 'i') spec.type = 'd';
  if (spec.align == '=' && spec.type != 's' && spec.type != 'r') spec.fill = Text("0");
  return spec;
}

Spec TakeBraceSpec(Cursor& cursor) {
  constexpr std::string_view kAlignments = "<>^=";
  Spec spec;
  const std::string_view bytes = cursor.rest.view();
  const size_t first = ByteOffset(bytes, 1);
  const bool has_fill = first < bytes.size() && kAlignments.find(bytes[first]) != kNotFound;
  if (has_fill) spec.fill = cursor.Take(first);
  spec.align = cursor.Accept(kAlignments);
  if (const char sign = cursor.Accept("+- ")) spec.sign = sign;
  if (cursor.Accept("0")) {
    if (!has_fill) spec.fill = Text("0");
    if (spec.align == 0) spec.align = '=';
  }
  cursor.TakeWidthAndPrecision(spec);
  spec.type = cursor.Accept("sdxXobfeEgG");
  return spec;
}

const Value& ValueAt(std::span<const Value> values, size_t index) {
  if (index >= values.size()) Fail("the format needs more than {} values", values.size());
  return values[index];
}

const Value& ValueNamed(const Dict& values, const Text& name) {
  const Value* value = values.Find(name);
  if (!value) Fail("the format has no value for {}", Quoted(name.view()));
  return *value;
}

}  // namespace

Text FormatWithPercent(const Text& format, const Value& values) {
  std::span<const Value> positional(&values, 1);
  if (values.list() && values.list()->kind() == List::kTuple) {
    positional = {values.list()->begin(), values.list()->size()};
  }
  size_t used = 0;
  Cursor cursor(format);
  Text result = cursor.TakeUntil("%");
  for (; cursor.Accept("%"); result.Append(cursor.TakeUntil("%"))) {
    if (cursor.rest.view().starts_with('%')) {
      result.Append(cursor.Take(1));
      continue;
    }
    const bool named = cursor.Accept("(") != 0;
    Value value =
        named ? ValueNamed(values.AsDict(), cursor.TakeUntil(")")) : ValueAt(positional, used++);
    if (named) cursor.Accept(")");
    Spec spec = TakePercentSpec(cursor);
    if (spec.type == 0 || (spec.type == 'd' && spec.precision >= 0)) FailFormat(format);
    if (spec.type == 'd' && value.is_float()) value = Truncate(value.AsNumber());
    if (spec.type == 'r') {
      value = Repr(value);
      spec.type = 's';
    }
    result.Append(Apply(value, spec));
  }
  if (used < positional.size() && !values.dict()) Fail("the format leaves a value unused");
  return result;
}

Text FormatWithBraces(const Text& format, const Arguments& arguments) {
  size_t used = 0;
  Cursor cursor(format);
  Text result = cursor.TakeUntil("{}");
  for (; const char brace = cursor.Accept("{}"); result.Append(cursor.TakeUntil("{}"))) {
    if (cursor.rest.view().starts_with(brace)) {
      result.Append(cursor.Take(1));
      continue;
    }
    if (brace == '}') Fail("the format has a single '}}'");
    Cursor field(cursor.TakeUntil("}"));
    if (!cursor.Accept("}")) Fail("the format has a single '{{'");

    const Text name = field.TakeUntil("!:.[");
    Cursor digits(name);
    const size_t index = name.empty() ? used++ : digits.TakeNumber();
    Value value = digits.rest.empty() ? ValueAt(arguments.positional, index)
                                      : ValueNamed(arguments.named, name);
    if (field.Accept("!")) {
      const char conversion = field.Accept("rs");
      if (conversion == 0) FailFormat(format);
      value = conversion == 'r' ? Repr(value) : ToText(value);
    }
    const Spec spec = field.Accept(":") ? TakeBraceSpec(field) : Spec();
    if (!field.rest.empty() || (value.is_number() && spec.type == 0 && spec.precision >= 0)) {
      FailFormat(format);
    }
    result.Append(Apply(value, spec));
  }
  return result;
}

}  // namespace ropewalk::jinja
