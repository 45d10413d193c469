ropewalk_library(grammar
  SOURCES automaton.cc char_set.cc dfa.cc grammar.cc grammar_cache.cc json.cc json_schema.cc
          matcher.cc notation.cc numbers.cc pattern.cc pattern_syntax.cc property_types.cc
          schema_cases.cc schema_containers.cc schema_document.cc schema_negation.cc
          schema_scalars.cc schema_shapes.cc spelling.cc string_formats.cc token_index.cc
  DEPS ropewalk_text absl::flat_hash_map)
# This shortens the build, and masks are mostly table look-ups.
target_compile_options(ropewalk_grammar PRIVATE -O1)
