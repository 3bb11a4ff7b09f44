#   make install | uninstall [PREFIX=/usr/local] [DESTDIR=staging-folder]
#   make deb [DEB_FOLDER=build]
PREFIX ?= /usr/local
DEB_FOLDER ?= $(B)
PACKAGES_deb := dpkg-dev
PACKAGES_test += $(PACKAGES_deb) mandoc strace systemd

# sh and zsh pass PREFIX=~/.local on as it was typed.
INSTALL_PREFIX = $(if $(filter ~ ~/%,$(PREFIX)),$(HOME)$(patsubst ~%,%,$(PREFIX)),$(PREFIX))
INSTALL_PAIRS = $(foreach file,$(PRODUCTS),$(file):$(file:$(B)/%=%)) \
	contrib/packaging/gputrace.pc.in:lib/pkgconfig/gputrace.pc \
	contrib/systemd/gputraced.service.in:lib/systemd/system/gputraced.service \
	contrib/completion/gputrace.bash:share/bash-completion/completions/gputrace \
	$(foreach file,$(wildcard docs/man/*), \
		$(file):share/man/man$(subst .,,$(suffix $(file)))/$(notdir $(file))) \
	$(foreach file,$(wildcard contrib/analyzers/*.*),$(file):share/gputrace/$(file:contrib/%=%)) \
	$(foreach file,$(wildcard README.md docs/*.*),$(file):share/doc/gputrace/$(file))
run_installer = VERSION=$(VERSION) DESTDIR='$(DESTDIR)' PREFIX='$(INSTALL_PREFIX)' \
	contrib/packaging/install.sh $(1) $(INSTALL_PAIRS)

.PHONY: install uninstall deb

install: all
	@$(call run_installer,install)

uninstall:
	@$(call run_installer,uninstall)

deb:
	@$(call install_packages,build deb)
	rm -rf $(DEB_FOLDER)/deb
	+@$(AGAIN) install DESTDIR=$(abspath $(DEB_FOLDER))/deb/debian/gputrace PREFIX=/usr
	contrib/packaging/deb.sh $(DEB_FOLDER)/deb $(VERSION) $(DEB_FOLDER)
