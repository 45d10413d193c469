ropewalk_library(grammar
  SOURCES automaton.cc dfa.cc grammar.cc json_schema.cc matcher.cc numbers.cc pattern.cc
          pattern_syntax.cc schema_cases.cc schema_containers.cc schema_document.cc
          schema_negation.cc schema_scalars.cc spelling.cc string_formats.cc token_index.cc
  DEPS ropewalk_tokenizer absl::flat_hash_map)
# This shortens the build, and masks are mostly table look-ups.
target_compile_options(ropewalk_grammar PRIVATE -O1)
