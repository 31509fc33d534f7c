// Chooses how weir carries an Open MPI job. A hook component is loaded before Open MPI picks its transports,
// and inside the rank, where it is known which library the program really has. Any Open MPI may load this
// one, so it uses none of their headers.
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

struct version {
    int major, minor, release;
};

// As version 2.1 of Open MPI's component interface lays it out.
struct component {
    struct version interface;
    char project[16];
    struct version project_version;
    char framework[32];
    struct version framework_version;
    char name[64];
    struct version version;
    int (*open)(void), (*close)(void), (*query)(void), (*register_settings)(void);
    void* unused[64];  // flags, and the calls at each stage of MPI_Init and MPI_Finalize
};

WEIR_API extern struct component mca_hook_weir_component;

static enum { NATIVE, PROVIDER, NONE } door;
static char reason[PATH_MAX + 256];

static const char* setting(const char* name) { return getenv(name) ? getenv(name) : ""; }
static bool is_set_to(const char* name, const char* value) { return strcmp(setting(name), value) == 0; }

// A list that begins with ^ excludes, and leaves the choice open.
static bool is_open(const char* name) { return !*setting(name) || *setting(name) == '^'; }
static bool names(const char* name, const char* component) {
    return !is_open(name) && strstr(setting(name), component);
}

static void choose(const char* name, const char* native) {
    if (is_open(name)) setenv(name, native, 1);
}

// The native choice may be one that this hook made in the parent of a spawned program.
static void exclude(const char* name, const char* components, const char* native) {
    char list[1024];
    const bool has_exclusions = *setting(name) == '^';
    snprintf(list, sizeof list, "%s%s%s", has_exclusions ? setting(name) : "^", has_exclusions ? "," : "",
             components);
    if (is_open(name) || is_set_to(name, native)) setenv(name, list, 1);
}

// A language binding may have opened MPI with its symbols kept local.
static void* host_symbol(const char* name) {
    void* library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
    void* symbol = dlsym(library ? library : RTLD_DEFAULT, name);
    if (library) dlclose(library);
    return symbol;
}

static bool is_on(const char* flag) {
    const bool* value = host_symbol(flag);
    return value && *value;
}

static int major_version(void) {
    int (*describe)(char*, int*) = host_symbol("PMPI_Get_library_version");
    char text[8192] = "";
    int length = 0, major = 0;
    if (describe) describe(text, &length);
    return sscanf(text, "Open MPI v%d", &major) == 1 ? major : 0;
}

// `path` is relative to this file's folder.
static const char* beside(const char* path, char whole[PATH_MAX]) {
    Dl_info self = {0};
    char folder[PATH_MAX];
    dladdr(&mca_hook_weir_component, &self);
    snprintf(folder, sizeof folder, "%s", self.dli_fname);
    snprintf(whole, PATH_MAX, "%s/%s", dirname(folder), path);
    return whole;
}

// Each version's components have a folder of their own, which Open MPI learns of only if they fit.
static bool offer_components(int major) {
    char name[32], path[PATH_MAX];
    snprintf(name, sizeof name, "%d/mca_pml_weir.so", major);
    void* components = dlopen(beside(name, path), RTLD_NOW);
    const char* (*ask)(void) = components ? dlsym(components, "mca_weir_misfit") : NULL;
    const char* misfit = ask ? ask() : dlerror();
    if (misfit) {
        snprintf(reason, sizeof reason, "%s%s",
                 ask ? "" : "weir has no components that it can load: ", misfit);
        return false;
    }
    int (*add_folder)(const char*) = host_symbol("mca_base_component_repository_add");
    snprintf(reason, sizeof reason, "it cannot be told of weir's components");
    return add_folder && add_folder(dirname(path)) == 0;
}

// With the settings of `weir run`, ob1 then sends through btl/ofi, or as it usually does if there is none.
// mtl/ofi would be faster, but it mishandles matched receives and cancelled sends.
static void prefer_provider(void) {
    exclude("OMPI_MCA_osc", "ucx", "sm,weir");
    exclude("OMPI_MCA_btl", "uct,openib", "self");
    // Shared memory then ranks below btl/ofi, and still above tcp.
    setenv("OMPI_MCA_btl_vader_exclusivity", "512", 0);
    setenv("OMPI_MCA_btl_sm_exclusivity", "512", 0);
}

// The job then runs as it would have without `weir run`.
static void withdraw(void) {
    door = NONE;
    if (is_set_to("FI_PROVIDER", "weir")) setenv("FI_PROVIDER", "^weir", 1);
    if (!names("OMPI_MCA_btl", "ofi")) unsetenv("OMPI_MCA_btl_ofi_mode");
    unsetenv("FI_WEIR_EXPECTED");
}

static bool admits(const char* name, const char* component) {
    return is_open(name) || names(name, component);
}

static void respect_other_pml(void) {
    const bool through_mtl = names("OMPI_MCA_pml", "cm") && admits("OMPI_MCA_mtl", "ofi");
    const bool through_btl = names("OMPI_MCA_pml", "ob1") && names("OMPI_MCA_btl", "ofi");
    const bool admits_weir = is_set_to("FI_PROVIDER", "weir") &&
                             admits("OMPI_MCA_mtl_ofi_provider_include", "weir") &&
                             admits("OMPI_MCA_opal_common_ofi_provider_include", "weir");
    snprintf(reason, sizeof reason, "its options say `pml %.100s`", setting("OMPI_MCA_pml"));
    door = PROVIDER;
    if (!(through_mtl || through_btl) || !admits_weir) withdraw();
}

// A tool's MPI_T_init_thread gets here before Open MPI 5 has looked for a GPU. The PML may then still
// decline.
static bool may_yet_find_gpu(void) {
    const struct component* accelerator = host_symbol("opal_accelerator_base_selected_component");
    return accelerator && !*accelerator->name;
}

static void choose_door(void) {
    const char* pml = setting("OMPI_MCA_pml");
    if (*pml && (*pml == '^') == (strstr(pml, "weir") != NULL)) return respect_other_pml();
    if (is_on("ompi_ftmpi_enabled")) {
        snprintf(reason, sizeof reason, "it is to outlive failed ranks, and weir would end it at the first");
        setenv("OMPI_MCA_pml", "ob1", 1);
        return withdraw();
    }
    door = offer_components(major_version()) ? NATIVE : PROVIDER;
    setenv("OMPI_MCA_pml", door == PROVIDER ? "^cm,ucx" : may_yet_find_gpu() ? "weir,ob1" : "weir", 1);
    if (!is_set_to("OMPI_MCA_pml", "weir")) return prefer_provider();
    choose("OMPI_MCA_osc", "sm,weir");
    if (is_set_to("OMPI_MCA_osc", "sm,weir")) choose("OMPI_MCA_btl", "self");  // another osc needs its BTLs
}

static void say(const char* sentence, const char* cause) {
    const char* rank = getenv("PMIX_RANK") ? getenv("PMIX_RANK") : setting("SLURM_PROCID");
    if (atoi(rank) == 0) fprintf(stderr, "weir: %s%s\n", sentence, cause);
}

// ompi_info gets this far too, which is how `weir doctor` learns the choice.
static int register_hook(void) {
    choose_door();
    if (!strcasestr(setting("WEIR_LOG"), "info") && !strcasestr(setting("WEIR_LOG"), "debug")) return 0;
    if (door == NATIVE) say("Open MPI uses weir's own components", "");
    if (door == PROVIDER) say("Open MPI uses the libfabric provider, since ", reason);
    return 0;
}

static int open_hook(void) {
    if (door == NONE) say("weir carries nothing in this job, since ", reason);
    return 0;
}

static int close_hook(void) {
    char path[PATH_MAX];
    if (door == PROVIDER && getenv("PMIX_RANK") &&
        !dlopen(beside("../../libfabric/libweir-fi.so", path), RTLD_LAZY | RTLD_NOLOAD))
        say("weir carried nothing in this job, since Open MPI did not use libfabric, and ", reason);
    return 0;
}

struct component mca_hook_weir_component = {
    .interface = {2, 1, 0},
    .project = "ompi",
    .framework = "hook",
    .framework_version = {1, 0, 0},
    .name = "weir",
    .version = {WEIR_VERSION_MAJOR, WEIR_VERSION_MINOR, 0},
    .open = open_hook,
    .close = close_hook,
    .register_settings = register_hook,
};
