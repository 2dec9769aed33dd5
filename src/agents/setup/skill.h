/* What an agent is taught about using stepscope. */
#ifndef SC_AGENTS_SETUP_SKILL_H
#define SC_AGENTS_SETUP_SKILL_H

/* The content of SKILL.md. */
extern const char sc_skill_text[];

/* The same in one paragraph, which the MCP server gives to every client. */
extern const char sc_skill_summary[];

#endif
