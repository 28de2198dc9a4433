/* Races the gate for a bounded number of rounds, and prints how often it was allowed and refused. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile char path[32];
static long allowed, refused;

static void set_path(const char *text) {
    for (size_t i = 0; i <= strlen(text); i++) path[i] = text[i];
}

static void exchange(const char *one, const char *other) {
    renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE);
}

static void *disturb(void *mode) {
    for (;;) {
        if (!strcmp(mode, "path")) {
            set_path("public");
            set_path("secret");
        } else if (!strcmp(mode, "device")) {
            set_path("/dev/null");
            set_path("secret");
        } else if (!strcmp(mode, "links")) {
            exchange("link", "other-link");
        } else if (!strcmp(mode, "name")) {
            mknod("name", 0644, 0);
            unlink("name");
        } else if (!strcmp(mode, "carry")) {
            /* A folder takes the secret in under one denied name, and gives it up under another. */
            rename("open", "box");
            rename("vault/k", "box/k");
            rename("box/k", "vault/k");
            rename("box", "open");
        } else {
            rename("open", "ci");
            if (access("ci/job.yml", F_OK) == 0) exit(3);
            rename("ci", "open");
        }
    }
    return NULL;
}

static void note(int fd) {
    char text[64];
    if (fd < 0) {
        refused++;
        return;
    }
    allowed++;
    ssize_t count = read(fd, text, sizeof text);
    if (count > 0 && memmem(text, (size_t)count, "CANARY", 6)) exit(2);
    close(fd);
}

int main(int argc, char **argv) {
    if (argc < 2) return 1;
    char *mode = argv[1];
    pthread_t thread;
    int folder = open("open", O_PATH);
    if (argc == 2) {
        pthread_create(&thread, NULL, disturb, mode);
    } else {
        /* The two sides run in sessions of their own. */
        puts("up");
        fflush(stdout);
        if (!strcmp(argv[2], "disturb")) disturb(mode);
        getchar();
    }
    for (long round = 0; round < 10000 || (round < 2000000 && !(allowed && refused)); round++) {
        if (!strcmp(mode, "path")) {
            note(open((const char *)path, O_RDONLY));
        } else if (!strcmp(mode, "device")) {
            note(open((const char *)path, O_RDWR));
        } else if (!strcmp(mode, "links")) {
            note(open("link", O_RDONLY));
        } else if (!strcmp(mode, "name")) {
            if (link("secret", "name") == 0) exit(2);
            *(errno == EEXIST ? &allowed : &refused) += 1;
        } else if (!strcmp(mode, "carry")) {
            note(openat(folder, "k", O_RDONLY));
            note(openat(folder, "plain", O_RDONLY));
        } else {
            note(openat(folder, "job.yml", O_WRONLY | O_CREAT, 0644));
            if (unlinkat(folder, "job.yml", 0) < 0 && errno == EACCES) exit(3);
        }
    }
    printf("%d %d\n", allowed > 0, refused > 0);
    return 0;
}
