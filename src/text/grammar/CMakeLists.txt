kogia_layer(grammar
  SOURCES character_sets.cc characters.cc grammar.cc lark_rules.cc named_rules.cc recognizer.cc
          rule_set.cc schema_compiler.cc token_index.cc token_masks.cc regex/pattern_automaton.cc
          regex/pattern_positions.cc regex/pattern_rules.cc schema/alternatives.cc
          schema/conditions.cc schema/formats.cc schema/json_rules.cc schema/number_rules.cc
          schema/object_shape.cc schema/property_types.cc schema/schema_document.cc
          schema/schema_rules.cc schema/shape.cc
  USES text)
