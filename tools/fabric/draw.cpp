// The subnet in Graphviz's language, with faulty cables in red.
#include "tools/fabric/subnet.hpp"
#include "tools/text.hpp"

namespace weir::tool {

std::string draw(const Subnet& subnet) {
    std::string dot = R"(graph fabric {
  graph [rankdir=LR, ranksep=1.2, nodesep=0.35, fontname="sans-serif", labelloc=t];
  node [shape=box, style="filled,rounded", fillcolor="#f1f3f5", color="#868e96", fontname="sans-serif", fontsize=11];
  edge [color="#868e96", fontcolor="#495057", fontname="sans-serif", fontsize=9];
)";
    if (!subnet.manager) dot += "  graph [label=\"no subnet manager\", fontcolor=\"#c92a2a\"];\n";
    for (size_t index = 0; index < subnet.nodes.size(); ++index) {
        const Node& node = subnet.nodes[index];
        const bool is_switch = node.type == std::string_view("switch");
        dot += fmt::format("  n{} [label=\"{}\\n{:#018x}\"{}];\n", index, for_dot(node.description),
                           node.guid, is_switch ? R"(, style=filled, fillcolor="#d0ebff", height=0.9)" : "");
    }
    for (const Cable& cable : subnet.cables) {
        std::string label = fmt::format("{} {}, ports {} - {}", cable.width().name, cable.speed().name,
                                        cable.ends[0].number, cable.ends[1].number);
        for (const std::string& fault : cable.faults) label += "\\n" + for_dot(fault);
        dot += fmt::format(
            "  n{} -- n{} [label=\"{}\"{}];\n", cable.ends[0].node, cable.ends[1].node, label,
            cable.faults.empty() ? "" : R"(, color="#c92a2a", fontcolor="#c92a2a", penwidth=2.5)");
    }
    for (const LooseEnd& end : subnet.loose_ends) {
        if (end.fault.empty()) continue;
        dot += fmt::format("  n{0}p{1} [label=\"?\"];\n  n{0} -- n{0}p{1} [label=\"port {1}\\n{2}\", {3}];\n",
                           end.port.node, end.port.number, end.fault,
                           R"(color="#c92a2a", fontcolor="#c92a2a", style=dashed)");
    }
    return dot + "}\n";
}

}  // namespace weir::tool
