# The compiler does not list the files that its assembler includes.
$(B)/obj/lib/export/html/assets.o: $(wildcard lib/export/html/web/*)
