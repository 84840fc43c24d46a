kogia_layer(recipe
  SOURCES config_json.cc conflicts.cc continuation.cc description.cc initial_values.cc keys.cc
          lora_parameters.cc nearest_word.cc parameters.cc recipe.cc recipe_file.cc v41_config.cc
  USES backend
  LIBRARIES tomlplusplus::tomlplusplus)

# The built-in recipes, as {name, text} pairs.
file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/recipes/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
set(pairs "")
foreach(recipe IN LISTS recipes)
  cmake_path(GET recipe STEM name)
  file(READ ${recipe} text)
  string(APPEND pairs "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_recipes.inc CONTENT "@pairs@" @ONLY)
target_include_directories(kogia_recipe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
kogia_cold(kogia_recipe)
