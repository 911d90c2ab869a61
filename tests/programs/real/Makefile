# Builds one real project with a small driver. SOURCES is what scripts/fetch-sources prints.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
CFLAGS ?= -O2
VPATH := $(HERE) $(SOURCES)/lua $(SOURCES)/zlib $(SOURCES)/sqlite \
	$(addprefix $(SOURCES)/zstd/lib/,common compress decompress)
objects = $(notdir $(patsubst %.c,%.o,$(wildcard $(addprefix $(SOURCES)/,$(1)))))

lua: CPPFLAGS += -I$(SOURCES)/lua -DLUA_USE_POSIX
lua: lua_main.o $(call objects,lua/*.c)
zlib: CPPFLAGS += -I$(SOURCES)/zlib -DHAVE_UNISTD_H
zlib: zlib_main.o $(call objects,zlib/*.c)
zstd: CPPFLAGS += -I$(SOURCES)/zstd/lib
zstd: zstd_main.o huf_decompress_amd64.o $(call objects,zstd/lib/common/*.c zstd/lib/*compress/*.c)
sqlite: CPPFLAGS += -I$(SOURCES)/sqlite
sqlite: sqlite_main.o sqlite3.o

lua zlib zstd sqlite:
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm -o $@
