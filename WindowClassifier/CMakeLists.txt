cttissue_find_files(*)
slicerMacroBuildScriptedModule(NAME WindowClassifier SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT WindowClassifier.py)
endif()
