"""How agent programs mark the text that they add. This file is only data: to teach a new program, add a `Program`.

All conventions apply to every history, since a request does not say which program sent it. Every string is a regular
expression, in which `^` is the start of a line and a dot also matches a line break.
"""

import re
from typing import NamedTuple

Patterns = tuple[str, ...]


class Program(NamedTuple):
    """One program's conventions."""

    # Names of tags, by what they hold.
    passing_tags: Patterns = ()  # Reminders and status, which matter only in their round.
    context_tags: Patterns = ()  # The same, but a short one helps to read the user's words beside it.
    notice_tags: Patterns = ()  # The same, but they hold the output of something that ran outside a call.
    standing_tags: Patterns = ()  # Instructions that hold for the whole task.
    output_tags: Patterns = ()  # What a tool printed, or a file.
    # How a block of text, or the text in a passing tag, starts. The group `name` tells a newer copy from other text.
    passing: Patterns = ()
    standing: Patterns = ()
    summaries: Patterns = ()  # The summary with which the program replaced its own history.
    results: Patterns = ()  # A result that is sent as the user's message. The group `name` is its tool.
    prefaces: Patterns = ()  # Context that the user's words follow in the same block.
    headings: Patterns = ()  # A whole block, which announces that the next one is output.
    # Text that is found anywhere in a message.
    attachments: Patterns = ()  # All that follows it was read from files.
    prompts: Patterns = ()  # The shell's prompt, or another line that ends a result.
    calls: Patterns = ()  # A call that the model wrote as the end of its text.
    # The user's words, in the group `words`, at the start of a result or of a block, or inside a passing tag.
    reports: Patterns = ()
    # The same, but only in a result or in passing text. Elsewhere the whole block is the user's.
    reports_in_results: Patterns = ()
    # A folder's instructions, in the group `words`, which the program adds to a file that was read there.
    folder_rules: Patterns = ()
    # Names of tools.
    asking_tools: Patterns = ()  # The result is the user's answer.
    skill_tools: Patterns = ()  # The result is instructions.
    reading_tools: Patterns = ()  # The result is a file of the project, and may end in `folder_rules`.


_CLINE_FEEDBACK = (
    r"(?:You seem to be having trouble proceeding\. )?"
    r"(?:The user (?:denied|approved|(?:has |also )?provided)|New (?:instructions|message))[^\n]*\s*"
    r"<(?:feedback|user_message)>"
)

PROGRAMS = {
    "Claude Code": Program(
        passing_tags=("system[-_]reminder", "user-prompt-submit-hook", "session-start-hook"),
        context_tags=(r"ide_\w+", "local-command-(?:stdout|stderr|caveat)"),
        notice_tags=("bash-(?:stdout|stderr)", "task-notification", "teammate-message"),
        passing=(r"(?:Stop|SubagentStop|TeammateIdle|TaskCompleted) hook feedback:",),
        standing=(
            r"(?:As you answer the user's questions.*?^|(?:[^\n]*\n){0,3}?)# (?P<name>claudeMd)\b",
            r"Contents of (?P<name>[^\n]*?(?:(?:CLAUDE|AGENTS)(?:\.local)?|\.claude/rules/[^\n]*?)\.md)(?::| \()",
            r"Base directory for this skill: (?P<name>[^\n]+)",
            r"The following (?P<name>skills) were invoked in this session",
        ),
        summaries=("This session is being continued from a previous",),
        reports=(
            r"The user sent (?:a new|the following) message[^\n:]*:\s*(?P<words>.+?)"
            r"(?=\n\n(?:IMPORTANT: After|This is how Claude Code|Please address this)|\Z)",
            r"[^\n]{0,300}(?:tool use was rejected|n't want to proceed with this tool)[^\n]{0,300}?"
            r"(?:the user said|following reason for the rejection):\s*(?P<words>.+)",
            r"(?P<words>User has answered your questions?: .+)",
        ),
        folder_rules=(
            r"^<system-reminder>\s*(?P<words>Contents of (?P<name>[^\n]*?\.md)(?::| \().+?)(?:^</system-|\Z)",
        ),
        asking_tools=("AskUserQuestion",),
        skill_tools=("skill",),
        reading_tools=("read",),
    ),
    "Codex": Program(
        passing_tags=("turn_aborted", "recommended_plugins", "codex_internal_context", r"agent_message_board_\w+"),
        output_tags=(r"external_\w+",),
        context_tags=("environment_context",),
        standing_tags=("user_instructions", "skill"),
        notice_tags=("user_shell_command", "subagent_notification", "user_action", "hook_prompt"),
        passing=("Warning: (?:apply_patch was requested via|The maximum number of unified exec)",),
        standing=(r"# (?P<name>AGENTS\.md instructions[^\n]*)",),
        summaries=("Another language model started to",),
        prefaces=(r"\s*# (?:Context from my IDE setup|Files mentioned by the user):.*^## My request(?: for Codex)?:",),
        asking_tools=("request_user_input",),
    ),
    "Cline and Roo": Program(
        passing_tags=("environment_details",),
        standing_tags=("explicit_instructions",),
        output_tags=(
            "(?:file|folder|url)_content",
            "workspace_diagnostics",
            "terminal_output",
            "git_(?:working_state|commit)",
        ),
        passing=(
            r"\[ERROR\] You did not use a tool",
            r"\[TASK RESUMPTION\]",
            r"\[NOTE\] Some previous conversation history",
            r"Tool \[\w+\] was not executed because",
            r"# (?:TODO LIST|task_progress|Todo List)[^\n]*(?:REQUIRED|RECOMMENDED|Optional|CREATION)",
        ),
        results=(r"\[(?P<name>\w+)(?: (?:for|to|in|completed)\b.{0,2000}?)?\] Result:", r"Skipping tool \["),
        attachments=(r"^\[read_file for '[^\n]*'\]\n",),
        reports=(
            rf"{_CLINE_FEEDBACK}(?P<words>.+?)</(?:feedback|user_message)>",
            r'\{"status": ?"(?:denied|approved|guidance)",[^\n]{0,200}?"feedback": ?"(?P<words>.+?)"\}',
        ),
        reports_in_results=(
            r"<(?:answer|feedback|user_message)>(?P<words>.+)</(?:answer|feedback|user_message)>",
            rf"(?>.*\n{_CLINE_FEEDBACK})(?P<words>.+?)</(?:feedback|user_message)>",
        ),
        asking_tools=("ask_followup_question", "plan_mode_respond"),
        skill_tools=("use_skill",),
    ),
    "opencode": Program(
        standing_tags=("skill_content",),
        passing=("The following tool was executed by the user", "Continue if you have next steps"),
        standing=(r"Instructions from: (?P<name>[^\n]+)",),
        headings=(r"Called the Read tool with the following input[^\n]*",),
        attachments=("^Called the Read tool with the following input",),
        reports=(r"(?:Error: )?The user rejected permission[^\n]{0,100}following feedback:\s*(?P<words>.+)",),
        folder_rules=(r"^<system-reminder>\s*(?P<words>Instructions from: (?P<name>[^\n]+).+?)(?:^</system-|\Z)",),
        asking_tools=("question",),
    ),
    "Gemini CLI": Program(
        passing_tags=("hook_context",),
        standing_tags=("session_context", "loaded_context", "activated_skill"),
        passing=(
            r"Here is (?:the user's editor context|a summary of changes in the user's editor)",
            r"System: (?:Please|Potential loop)|\[System: You ",
            r"Background execution update:\n",
        ),
        standing=(r"This is the (?P<name>Gemini CLI)\. We are setting up",),
        summaries=("<state_snapshot>",),
        attachments=("^--- Content from referenced files ---", r"^I ran the following shell command:\n```"),
        folder_rules=(
            r"^--- Newly Discovered Project Context ---\n(?P<words>(?P<name>[^\n]*).*?)(?:^--- End Project|\Z)",
        ),
        asking_tools=("ask_user",),
        skill_tools=("activate_skill",),
        reading_tools=("read_file", "read_many_files"),
    ),
    "OpenHands": Program(
        standing_tags=(
            "(?:REPOSITORY|CONVERSATION)_INSTRUCTIONS",
            "REPOSITORY_INFO",
            "RUNTIME_INFORMATION",
            "EXTRA_INFO",
        ),
        passing=("Your last response did not include a function call",),
        results=(r"EXECUTION RESULT of \[(?P<name>[^\]\n]+)\]:", "Observed result of command executed by user:"),
        prefaces=(r"Here's a running example of how to perform a task.*?^-+ NEW TASK DESCRIPTION -+",),
        prompts=(r"^\[Error occurred in processing last action\]",),
        reports_in_results=(r"Action rejected: (?P<words>.+)",),
        calls=("</(?:function|parameter)>", r"</execute_(?:bash|ipython|browse)>"),
        skill_tools=("invoke_skill",),
    ),
    "SWE-agent": Program(
        passing=("Your output was not formatted correctly", "Here is a demonstration of how to correctly accomplish"),
        results=(
            "OBSERVATION:",
            "Your command ran successfully and did not produce any output",
            "Your bash command contained syntax errors and was NOT executed",
            r"The command '.*' was cancelled because it took more than \d+ seconds",
            r"<warning>\s*(?:The output of your last command|Your last command ran|The command ')",
        ),
        prompts=(r"^\(Current directory: [^\n]*\)\n(?:\([^\n]*\)\n)?bash-\$",),
    ),
    "mini-swe-agent": Program(
        passing=(
            "Please always provide EXACTLY ONE action",
            r"(?:Format|Tool call) error:\s*<error>",
            "Your previous response reached the output token limit",
        ),
        results=(
            r"(?:<exception>.*</exception>\s*)?<returncode>-?\d+</returncode>",
            r'\{\s*"returncode": -?\d+,\s*"output(?:_head)?": ',
            "The last command <command>",
        ),
        calls=(r"\A(?=.*^```mswea_bash_command\n).*```", r"\A\s*THOUGHT:(?=.*^```bash\n).*```"),
        reports=(r"(?:Interrupted by user|Commands? not executed\. The user rejected[^\n:]*):\s*(?P<words>.+)",),
        reports_in_results=(r"(?:The user added a new task|Command not executed): (?P<words>.+)",),
    ),
    "pi": Program(
        summaries=(
            "The conversation history before this point was compacted",
            "The following is a summary of a branch",
        ),
    ),
    "Terminus": Program(results=(r"(?:New Terminal Output|Current Terminal Screen):\n",)),
    "Other agents, and chat templates": Program(
        output_tags=("tool_(?:response|result|output)", "function_results?", "observation"),
        calls=("</tool_call>", "</function_calls>", r"^Action: ?\w+\s*\nAction Input:[^\n]*"),
        asking_tools=("ask_(?:the_)?(?:user|human)(?:_question)?", "human"),
        skill_tools=("(?:load|read|get)_skill",),
    ),
    # A caller may send our own requests back to us as its history.
    "Backscroll": Program(
        output_tags=(r"bs:[\w-]+",),
        results=(r"\[backscroll: this result is",),
    ),
}


def each(field: str) -> list[re.Pattern[str]]:
    """Every program's patterns for a field of `Program`."""
    return [
        re.compile(_words_first(each), re.DOTALL | re.MULTILINE)
        for one in PROGRAMS.values()
        for each in getattr(one, field)
    ]


def _words_first(pattern: str) -> str:
    """The same pattern with its opening words before its `^`, which makes a search of a long result far quicker."""
    return re.sub(r"^\^([\w<> -]{8,})(?![?*+{])", r"\1(?<=^\1)", pattern)


def any_of(field: str, form: str = "{}", flags: int = 0) -> re.Pattern[str]:
    """One pattern that matches where any of them does. Its groups have no names."""
    choices = "|".join(re.sub(r"\(\?P<\w+>", "(?:", pattern.pattern) for pattern in each(field))
    return re.compile(form.format(f"(?:{choices})"), re.DOTALL | re.MULTILINE | flags)
