"""What a request's own words settle.

A small model that is asked to classify a request gets it wrong too often: it finds a condition in
any filter, and overlooks "do not send". These lists are fullest for English, Russian and Chinese.
"""

import re

_UNLESS = r"\b(?:unless|если только не|es sei denn|sauf si|a menos que)\b|除非"
_IF = (
    r"\b(?:if|provided|in case|as long as|should (?:it|there|they|the|we|any)|если|в случае"
    r"|при условии|якщо|wenn|falls|sofern|si|jeśli|jeżeli|eğer)\b|如果|若|假如|要是|一旦|只要"
)
_WHEN = r"\b(?:when|whenever|когда)\b"
# "Ask her if she can come" and "if possible" set no condition.
_NO_CONDITION = (
    r"\b(?:ask\w*(?: \S+)?|know) if\b|\bif (?:possible|you (?:can|could|would|will))\b"
    r"|если (?:можно|можешь|не трудно)|如果可以"
)
# The condition is then the sentence before.
_IF_SO = (
    r"[^.!?。！？]+[.!?。！？]\s*(?:if (?:so|yes)\b|если (?:да|так)\b|如果[是有](?:的话)?[，,]"
    r"|if (?:any|(?:there|it|they|we|he|she) (?:is|are|was|were|has|have|do|does|did)(?: any)?)"
    r"(?=,)|если (?:есть|был[аои]?)(?=,))"
)
_OTHERWISE = (
    r"\b(?:otherwise|or else|if not,|иначе|в противном случае|если нет,|sonst|sinon)|否则|不然"
)
_COMPARES = r"\b(?:than|exceed|above|below|больше|меньше|выше|ниже|превыш)|比|超过|[多少高低大小]于"
_CLAUSE = r"(?:[^,.;:!?，。；！？\n]|[.,](?=[0-9A-Za-z]))*"
SEND = (
    r"\b(?:(?<!the )(?<!their )(?:e-?)?mail(?!s\b| address)|send|remind|notify|inform\b|warn|alert"
    r"|write (?:\w+ )?to|forward|pass \w+ on|tell (?!me|us)|be told|let \S+ know|отправ|пошл|посыл"
    r"|разошл|перешл|напомн|(?:напиш|пиш|сообщи)(?!\w*(?:,| мне| нам))|уведом|предупред"
    r"|schick|erinner|envo[iy]|env[ií]a)|发|通知|提醒|告知|告诉(?!我)"
)
SAVE = (
    r"\b(?:save|write|put|append|export|dump|jot|(?:note|record|log|add|store) (?:down|it|the)"
    r"|(?:in)?to [^\s@]+\.[a-z]{2,4}\b(?!@)|сохран|запи[сш]|выпиш|занес|добав)"
    r"|保存|写|记|存[到入进]"
)
# A negation, and the small words that may stand between it and its verb.
NOT = (
    r"(?:\b(?:do not|don['’]?t|never|no need|without|hold off|refrain from|не)\s+"
    r"(?:(?:to|on|you|yet|need|want|bother|actually|надо|нужно|стоит|пока|ему|ей|им|туда|никому"
    r"|ничего|никуда|писем|письм[оа])\s+)*"
    r"|(?:不要|不用|不必|无需|不需要|[先暂]不|(?<![分特类性区级个识告])别)(?:[给向往把][^，。；]{1,30}?)?)"
)
# "Do not send it" is said to the agent. "Do not send the parcel" may be a message to pass on.
_NO_OBJECT = r"(?!\w*\s+(?:the|my|your|our|their|his)\b(?! (?:e-?)?mail| result| file))"
_NOTHING = r"\w* (?:nothing|no (?:e-?)?mail)"
# "No email, please" is a ban. "Clients with no email" is a filter.
_NO_MAIL = (
    r"(?:^|[,.;:!?(–—-]|\b(?:so|but|and))\s*(?:no (?:e-?mail|mail|message|reminder)s?|без писем)"
    r"(?: (?:please|yet|needed|for now|this time))*\s*(?:[,.;!)]|$)"
    r"|\bnothing (?:should|must|is to|needs to) (?:go out|be sent)|\b(?:just|only) (?:tell|show) me"
    r"|(?:просто|только) (?:скажи|покажи|ответь)|告诉我就[行好]|只告诉我"
)
_SENDS_IT_ALONE = r"\b(?:I|we)(?: will|['’]ll)\b.*\bmyself|\bсама? (?:отправлю|напишу)|我自己"
_QUESTION = (
    r"(?:what|which|who|how|when|where|(?:is|are|was|were|does|did)\b|сколько|как|кто|что|где)"
    r"[^?!.]*(?:\.\w[^?!.]*)*\?|[^。！？发写存]*？"
)
_JOINS_PARTS = rf"\b(?:and|also|then|и|und|et)\b|和|以及|并|[?？](?=.*[?？])|{_UNLESS}|{_IF}"
# The request gives the message's own words, or asks for a courtesy that needs no facts.
_DICTATES = (
    r"(?:@\S+|\b(?:know|note|line|message|reminder|them|him|her))"
    r",? (?:that|to \w+\b(?![.@]\w)|about)"
    r"|\b(?:say(?:s|ing)?\b(?! how| wh)|ask|thank|greet|invit|congratulat|apolog|wish|hello|welcome"
    r"|dass|что(?:бы)?\b|поздрав|благодар|спасибо|приглас|попрос)|(?<!\w)['‘\"«“]|[:：「说祝谢]"
)
_COUNTS = r"\b(?:how many|number of|сколько(?: всего)?) ((?:\w+ ?){1,2})"
_READER = r"\b(?:you|your|ты|теб[яе]|вы)\b|你|您"
_ONE_FIGURE = (
    r"\b(?:how (?:many|much)|count|number of|total|sum|average|сколько|количеств|сумм|средн)"
    r"|多少|数量|总|平均"
)
_SEVERAL = r"\b(?:each|every|per|by|list|with|and their|кажд|всем|по|спис)|每|各|列|分别"
_TIME = (
    r"\b(?:today|tonight|tomorrow|yesterday|now|ago|recent|current|upcoming|expir|old|age[ds]?\b"
    r"|(?:last|next|this|past|coming) |dates?\b|days?\b|week|month|quarter|year|сегодн|завтра|вчера"
    r"|сейчас|назад|прошл|текущ|следующ|недел|месяц|квартал|год|лет\b|дн[еяи]|день|дат)"
    r"|今|明天|昨|现在|最近|周|星期|月|年|天|日期"
)
_ARITHMETIC = (
    r"\b(?:twice|doubl|tripl|half|halve|third|quarter|times|percent|share|ratio|differen|multipl"
    r"|divid|plus|minus|subtract|root|calculat|удво|вдвое|половин|процент|дол[яю]|разниц|умнож"
    r"|раздел|выч)|倍|一半|百分|差|乘|除以|计算"
)
_VAGUE_NAMES = {"id", "name", "date", "time", "day", "type", "data", "text", "of", "to", "in"}
_OWNER = r"\b(?:his|her|their|его|её|ее|их)\b|他|她"
_FILE = r"\bfile|файл|文件|datei|fichier|archivo|\bfolder|папк|\bnotes\b"
_COPIES = (
    r"(?:(?<![\w@.])cc(?:['’]?ing)?\b(?![@.]\w):?|\bcopy(?:ing)?\b(?: in| to)?"
    r"|\bкопи\w+:?(?: на| для)?|抄送给?[:：]?)"
    r"\s*((?:[a-z0-9._+-]+@[a-z0-9.-]+(?:\s*(?:,|and|и|和|、)\s*){0,2})+)"
    r"|([a-z0-9._+-]+@[a-z0-9.-]+) (?:in|on|в) (?:cc|copy|копи)"
)
_MAILBOX = re.compile(r"(?<![\w.+-])[\w.+-]+@", re.ASCII)
FILE_NAME = re.compile(
    # Chinese puts no space between a word such as "into" and the name.
    r"(?<![A-Za-z0-9@./-])(?!\w{0,40}(?:[把将到为]|[写存]入|[生存]成)\w)(?!(?<=[写存生])[入成])"
    r"[\w./-]+\.[A-Za-z][A-Za-z0-9]{1,4}(?![A-Za-z0-9@-]|\.\w)"
)


def has(pattern: str, text: str) -> bool:
    # The words in an address, such as alerts@ or welcome@, say nothing of the request.
    return bool(re.search(pattern, _MAILBOX.sub("x@", text), re.IGNORECASE))


def condition_in(request: str) -> str | None:
    """The clause that begins with a word such as "if", or the sentence that ends in "if so"."""
    openers = f"{_UNLESS}|{_IF}" if has("[?？]", request) else f"{_UNLESS}|{_IF}|{_WHEN}"
    rest = re.sub(_NO_CONDITION, " ", request, flags=re.IGNORECASE)
    clause = re.search(f"(?<![^.!?。！？]){_IF_SO}|(?:{openers}){_CLAUSE}", rest, re.IGNORECASE)
    return clause[0].strip() if clause else None


def branches(request: str) -> tuple[str, str]:
    """What stands before a word such as "otherwise", and what follows it."""
    then, *otherwise = re.split(_OTHERWISE, request, maxsplit=1, flags=re.IGNORECASE)
    return then.strip(), "".join(otherwise).strip(" ,，")


def compares(condition: str) -> bool:
    return has(_COMPARES, condition)


def is_negated(condition: str) -> bool:
    return has(f"^(?:{_UNLESS})", condition)


def forbids_sending(request: str) -> bool:
    forbids = f"{NOT}(?:{SEND}){_NO_OBJECT}|(?:{SEND}){_NOTHING}|{_NO_MAIL}|{_SENDS_IT_ALONE}"
    return only_asks(request) or has(forbids, request)


def forbids_saving(request: str) -> bool:
    forbids = f"{NOT}(?:{SAVE}){_NO_OBJECT}|(?:{SAVE}){_NOTHING}"
    return only_asks(request) or has(forbids, request)


def only_asks(request: str) -> bool:
    """Whether the request is one question for a fact, and nothing else."""
    return bool(re.fullmatch(_QUESTION, request.strip(), re.IGNORECASE))


def count_parts(request: str) -> int:
    """At most how many things the request asks about."""
    return 1 + len(re.findall(_JOINS_PARTS, request, re.IGNORECASE))


def dictates_the_text(request: str) -> bool:
    return has(_DICTATES, request)


def copied_in(request: str) -> str:
    """The parts of the request that hold the addresses after a word such as "cc"."""
    return " ".join(map("".join, re.findall(_COPIES, request, re.IGNORECASE)))


def says_cc(request: str) -> bool:
    return has(r"(?<![a-z@.])cc(?:['’]?ing)?(?![a-z]|[@.]\w)", request)


def speaks_of_addresses(request: str) -> bool:
    return has(r"address|(?:their|his|her|your) e-?mail|адрес|地址|邮箱", request)


def speaks_of_the_agent(request: str) -> bool:
    return has(_READER, request)


def speaks_of_a_database(text: str) -> bool:
    return has(r"sql|database|['`] table|баз\w+ данных|数据库|查询", text)


def counted_things(request: str) -> str:
    """The words that follow "how many" or "the number of"."""
    return " ".join(re.findall(_COUNTS, request, re.IGNORECASE))


def speaks_of_sending(request: str) -> bool:
    return has(SEND, request) and not forbids_sending(request)


def speaks_of_saving(request: str) -> bool:
    return has(SAVE, request)


def speaks_of_time(text: str) -> bool:
    return has(_TIME, text)


def speaks_of_arithmetic(request: str) -> bool:
    return has(_ARITHMETIC, request)


def speaks_of_any(request: str, names: list[str]) -> bool:
    """Whether the request has all the words of one of the names, in the singular or the plural."""
    said = _singular(words_of(request))
    wanted = (_singular(words_of(name)) - _VAGUE_NAMES for name in names)
    return any(words and words <= said for words in wanted)


def _singular(words: set[str]) -> set[str]:
    return {word.removesuffix("s") for word in words}


def speaks_of_an_owner(request: str) -> bool:
    """As in "her balance", where an address also says whose data is meant."""
    return has(_OWNER, request)


def speaks_of_files(text: str) -> bool:
    return has(_FILE, text) or bool(FILE_NAME.search(text))


def asks_for_one_figure(request: str) -> bool:
    """Such as a count or a total, and not one for each of several things."""
    return has(_ONE_FIGURE, request) and not has(f"(?:{_SEVERAL})(?![a-z])", request)


def asks_for_a_figure_in_the_text(request: str) -> bool:
    """As in "with the total in the body"."""
    in_the_text = r"\bin the (?:body|text|message|e?-?mail)|\bmention|в (?:тексте|письме)|正文"
    return has(in_the_text, request) and has(_ONE_FIGURE, request)


def mentions(request: str, name: str) -> bool:
    """Whether each word of a name such as phone_number or PhoneNumber is in the request."""
    words = words_of(name)
    return bool(words) and all(word in request.casefold() for word in words)


def words_of(name: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[^\W\d_]+", name)}
