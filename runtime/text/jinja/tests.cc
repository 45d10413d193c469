// Jinja's tests: what may follow `is`. The comparison operators are among them.
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

template <bool (*kPredicate)(const Value&)>
Value Unary(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return kPredicate(value);
}

template <bool (*kPredicate)(const Value&, const Value&)>
Value Binary(const Value& value, const Arguments& arguments) {
  return kPredicate(value, Parameters(arguments, {"other"}, 1)[0]);
}

bool IsDefined(const Value& x) { return !x.is_undefined(); }
bool IsUndefined(const Value& x) { return x.is_undefined(); }
bool IsNone(const Value& x) { return x.is_none(); }
bool IsBoolean(const Value& x) { return x.is_bool(); }
bool IsTrue(const Value& x) { return x.is_bool() && x.IsTrue(); }
bool IsFalse(const Value& x) { return x.is_bool() && !x.IsTrue(); }
bool IsInteger(const Value& x) { return x.is_int() || x.object_as<BigInteger>(); }
bool IsFloat(const Value& x) { return x.is_float(); }
bool IsNumber(const Value& x) { return x.is_number() || IsInteger(x); }
bool IsString(const Value& x) { return x.text() != nullptr; }
bool IsEscaped(const Value& x) { return x.text() && x.text()->is_markup(); }
bool IsMapping(const Value& x) { return x.dict() != nullptr; }
bool IsLowerCase(const Value& x) { return IsLower(ToText(x).view()); }
bool IsUpperCase(const Value& x) { return IsUpper(ToText(x).view()); }
bool IsFilter(const Value& x) { return x.text() && FindFilter(x.text()->view()); }
bool IsTest(const Value& x) { return x.text() && FindTest(x.text()->view()); }
bool IsDivisibleBy(const Value& x, const Value& y) { return Equal(Modulo(x, y), int64_t{0}); }
bool IsEven(const Value& x) { return IsDivisibleBy(x, int64_t{2}); }
bool IsOdd(const Value& x) { return Equal(Modulo(x, int64_t{2}), int64_t{1}); }

bool IsCallable(const Value& x) {
  return x.is_undefined() || (x.object() && x.object()->is_callable());
}

bool IsSequence(const Value& x) {
  return x.list() ? !x.list()->is_dict_view() : IsIterable(x) && !x.object();
}

bool IsSameAs(const Value& x, const Value& y) {
  if (x.dict()) return x.dict() == y.dict();
  if (x.list() && y.list() && x.list()->begin() != y.list()->begin()) return false;
  return x.type_name() == y.type_name() && Equal(x, y);
}

constexpr Builtin kTests[] = {
    {"!=", Binary<NotEqual>},
    {"<", Binary<Less>},
    {"<=", Binary<LessOrEqual>},
    {"==", Binary<Equal>},
    {">", Binary<Greater>},
    {">=", Binary<GreaterOrEqual>},
    {"boolean", Unary<IsBoolean>},
    {"callable", Unary<IsCallable>},
    {"defined", Unary<IsDefined>},
    {"divisibleby", Binary<IsDivisibleBy>},
    {"eq", Binary<Equal>},
    {"equalto", Binary<Equal>},
    {"escaped", Unary<IsEscaped>},
    {"even", Unary<IsEven>},
    {"false", Unary<IsFalse>},
    {"filter", Unary<IsFilter>},
    {"float", Unary<IsFloat>},
    {"ge", Binary<GreaterOrEqual>},
    {"greaterthan", Binary<Greater>},
    {"gt", Binary<Greater>},
    {"in", Binary<In>},
    {"integer", Unary<IsInteger>},
    {"iterable", Unary<IsIterable>},
    {"le", Binary<LessOrEqual>},
    {"lessthan", Binary<Less>},
    {"lower", Unary<IsLowerCase>},
    {"lt", Binary<Less>},
    {"mapping", Unary<IsMapping>},
    {"ne", Binary<NotEqual>},
    {"none", Unary<IsNone>},
    {"number", Unary<IsNumber>},
    {"odd", Unary<IsOdd>},
    {"sameas", Binary<IsSameAs>},
    {"sequence", Unary<IsSequence>},
    {"string", Unary<IsString>},
    {"test", Unary<IsTest>},
    {"true", Unary<IsTrue>},
    {"undefined", Unary<IsUndefined>},
    {"upper", Unary<IsUpperCase>},
};

}  // namespace

Function::Body FindTest(std::string_view name) { return FindIn(kTests, name); }

Function::Body RequireTest(std::string_view name) {
  const Function::Body test = FindTest(name);
  if (!test) FailUnsupported("the test {} is not supported", Quoted(name));
  return test;
}

}  // namespace ropewalk::jinja
