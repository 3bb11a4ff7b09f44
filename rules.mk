# How every file under $(B) is made. A build.mk writes no recipe. It names a file's prerequisites,
# and sets these on the file, or on a pattern, where the defaults do not fit:
#   LOCAL_FLAGS  for the compiler; set on $(B)/obj/FOLDER/%, they reach the lint as well
#   LOCAL_LIBS   for the linker
#   COMMAND      the whole command; by default it links a program, or a library if named *.so
#
# Each command is recorded beside its file, which is made again when the command differs. So a
# change of flags, features or sources rebuilds what it touches, and nothing else.

# Prerequisites as arguments. An archive must follow the objects that need it.
inputs = $(filter %.o,$^) $(filter-out %.o %.h %.map %.opt FORCE,$^)

# Every file has these of its own, so that it inherits none from the target that asked for it.
$(B)/%: LOCAL_FLAGS =
$(B)/%: LOCAL_LIBS =
$(B)/%: COMMAND = $(LINK) $(if $(filter %.so,$@),-shared) $(inputs) $(LOCAL_LIBS) -o $@

$(B)/obj/%: SOURCE = $(patsubst $(B)/obj/%,%.c,$(basename $@))
$(B)/obj/%.o: COMMAND = $(COMPILE) -MMD -MP -MT '$(@:$(B)/%=$$(B)/%)' -c $(SOURCE) -o $@
$(B)/obj/%.strict: COMMAND = $(COMPILE) $(STRICT) -fsyntax-only $(SOURCE) && touch $@
# The analyzer's own bound on a function's paths, which WHOLE=1 keeps, takes nine times as long.
ANALYZER_BOUND := $(if $(WHOLE),,-Xclang -analyzer-config -Xclang max-nodes=20000)
$(B)/obj/%.tidy: COMMAND = clang-tidy --quiet $(SOURCE) -- $(SOURCE_FLAGS) $(ANALYZER_BOUND) \
	>$@.log 2>&1 && touch $@ || { cat $@.log; exit 1; }
# An entry of compile_commands.json.
$(B)/obj/%.json: COMMAND = printf '{"directory": "%s", "file": "%s", "command": "%s"}\n' \
	$(call for_json,$(CURDIR)) $(SOURCE) \
	$(call for_json,$(CC) $(SOURCE_FLAGS) $(WARNINGS) -c $(SOURCE)) >$@

quoted = '$(subst ','\'',$(1))'
for_json = $(call quoted,$(subst ",\",$(subst \,\\,$(strip $(1)))))
record_of = $(dir $(1)).$(notdir $(1)).cmd
# Neither the records nor the .d files name $(B), so a build can be moved or named another way.
command_to_record = $(patsubst $(B)/%,%,$(COMMAND))
same = $(and $(findstring $(1),$(2)),$(findstring $(2),$(1)))
if_command_changed = $(if $(call same,$(file <$(call record_of,$@)),$(command_to_record)),,FORCE)

define run_and_record
@mkdir -p $(@D) && rm -f $(call record_of,$@)
$(COMMAND)
@printf %s $(call quoted,$(command_to_record)) >$(call record_of,$@)
endef

.PHONY: FORCE
.SECONDEXPANSION:

$(B)/obj/%.o: $$(SOURCE) $$(if_command_changed)
	$(run_and_record)

$(B)/obj/%.strict: $(B)/obj/%.o $$(if_command_changed)
	$(run_and_record)

$(B)/obj/%.tidy: $(B)/obj/%.o .clang-tidy $$(if_command_changed)
	$(run_and_record)

$(B)/obj/%.json: $$(SOURCE) $$(if_command_changed)
	$(run_and_record)

# A name that no build.mk gives a prerequisite is a mistake, and this rule must not accept it.
$(B)/%: $$(if $$^,$$(if_command_changed),no-such-file)
	$(run_and_record)
