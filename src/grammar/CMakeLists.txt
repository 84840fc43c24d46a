kogia_layer(grammar
  SOURCES alternatives.cc character_sets.cc characters.cc conditions.cc formats.cc grammar.cc
          json_rules.cc lark_rules.cc named_rules.cc number_rules.cc object_shape.cc
          pattern_automaton.cc pattern_positions.cc pattern_rules.cc property_types.cc recognizer.cc
          rule_set.cc schema_document.cc schema_rules.cc shape.cc token_index.cc token_masks.cc
  USES text)
