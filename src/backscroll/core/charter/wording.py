"""The words with which people give and lift orders, by language. This file is only data.

Each string is a regular expression, and case is ignored. English and Chinese have finer patterns in `instructions.py`.
RE2 reads them too, so they cannot look ahead or behind.
"""

# Languages that put spaces between words. These match whole words.
ORDERS = {
    "German": r"nie(?:mals)?|auf keinen fall|keinesfalls|immer|stets|verboten|unbedingt|ab (?:jetzt|sofort)|"
    r"d[aü]rf(?:st|en)?(?: \w+){0,4} (?:nicht|kein\w*)|bitte (?:nicht|kein\w*)|du musst|finger weg",
    "French": r"jamais|toujours|interdite?s?|désormais|dorénavant|il (?:ne )?faut|ne doi[st]|tu dois|vous devez|"
    r"ne \w+ez pas|ne (?:touche|modifie|supprime|change) pas|n[’']utilise pas|en aucun cas|obligatoire",
    "Spanish": r"nunca|jamás|siempre|prohibid[oa]s?|a partir de ahora|debes|no debe[ns]?|asegúrate|obligatorio|"
    r"no (?:toques|modifiques|uses|borres|cambies|elimines|hagas)|bajo ninguna circunstancia",
    "Portuguese": r"sempre|proibid[oa]s?|a partir de agora|obrigatório|"
    r"não (?:deve|pode|altere|mexa|use|modifique|apague|faça|toque)",
    "Italian": r"non(?: \w+){1,2} mai|mai \w+[aei]re|vietat[oa]|d[’']ora in poi|devi|assicurati|non \w+[aei]re",
    "Dutch": r"nooit|altijd|verboden|vanaf nu|voortaan|mag(?: \w+){0,4} niet|je moet",
    "Scandinavian": r"aldri[g]?|alltid|altid|förbjudet|forbudt|får inte|må ikke",
    "Finnish": r"älä|älkää|koskaan|aina|kielletty",
    "Polish": r"nigdy|zawsze|nie wolno|zabronione|od teraz|musisz|nie \w+[au]j",
    "Czech": r"nikdy|vždy|nesmí\w*|musíš",
    "Romanian": r"niciodată|întotdeauna|interzis",
    "Hungarian": r"soha|mindig|tilos",
    "Greek": r"ποτέ|πάντα|μην|απαγορεύεται",
    "Russian": r"никогда|всегда|нельзя|запрещ\w+|обязательно|отныне|ни в коем случае|не \w+[аяу]й(?:те)?",
    "Ukrainian": r"ніколи|завжди|не можна|заборонено",
    "Turkish": r"asla|her zaman|daima|yasak\w*|sakın|bundan sonra|mutlaka|kesinlikle",
    "Indonesian": r"jangan|selalu|dilarang|wajib|harus|mulai sekarang",
    "Vietnamese": r"không bao giờ|không được|đừng|luôn luôn|tuyệt đối|bắt buộc",
}
# Scripts in which a word's edges cannot be matched. These match anywhere.
ORDERS_ANYWHERE = {
    "Japanese": "絶対|必ず|決して|常に|今後|ないで|てはいけ|てはなら|ないこと|なければな",
    "Korean": "절대|항상|반드시|금지|앞으로|지 ?마|안 ?됩니다|해야",
    "Thai": "ห้าม|อย่า(?:[^ง]|$)|เสมอ|เด็ดขาด",
    "Hindi": "कभी (?:भी|न)|हमेशा| मत |मना है",
    "Arabic": "أبد[اً]|دائم[اً]|ممنوع|يجب|إياك|لا تقم",
    "Persian": "هرگز|همیشه|نباید",
    "Hebrew": "לעולם|תמיד|אסור|אל ת",
    "Bengali": "কখন[োও]|সবসময়|বেন না",
    "Tamil": "வேண்டாம்|கூடாது|எப்போதும்",
    "Traditional Chinese": "請勿|必須|務必|嚴禁|永遠|不許",
}
# Most orders forbid something, and many have no word to show it but a negation or a warning. These are only hints.
HINTS = (
    r"\b(?:nicht|kein\w*|bitte|wichtig|achtung|pas|aucune?|veuillez|não|importante|ningún|ninguna|niet|geen|inte|ikke|"
    r"nie|не|нет|важно|ne\w+te|nem|δεν|لا|değil|lütfen|\w{4,}m[ae]y[ıi]n|tidak|không|kamwe|huwag)\b"
    r"|るな[。！]|ません|ください|안 ?[돼되]|마세요|नहीं"
)

# Takes back something that was said before, perhaps without naming it.
RETRACTIONS = (
    r"\b(?:change of plans?|(?:scratch|forget|ignore|disregard|cancel) (?:that|what i|my (?:\w+ )?(?:earlier|last|"
    r"previous)|(?:the|all|those|my) (?:\w+ ){0,2}(?:rule|restriction|instruction|ban|constraint)s?)|"
    r"never ?mind (?:that|what i|the rule)|i take (?:that|it) back|changed my mind|on second thoughts?|"
    r"no longer (?:appl|hold|need|stand|in )\w*|(?:rule|restriction|ban|freeze|constraint)s? (?:is|are|has been) "
    r"(?:now )?(?:over|lifted|gone|off|dropped|cancell?ed|revoked|obsolete|void)|"
    r"i(?:[’']m| am)? (?:withdraw|retract|revok|rescind|lift)\w*|"
    r"(?:lift|drop|waiv)\w* (?:the|that|my) (?:ban|restriction)|"
    r"(?:rule|restriction|instruction|what i said)s?(?: \w+){0,5} (?:do|does)(?: not|n[’']t) (?:apply|hold|stand)|"
    r"what(?:ever)? (?:\w+ )?you (?:like|see fit)|whatever (?:\w+ )?you (?:need|want)|"
    r"nehme(?: \w+){1,3} zurück|je retire|retiro lo|ritiro|запрет(?: \w+)? снят|снимаю|"
    r"vergiss|gilt nicht mehr|aufgehoben|planänderung|oublie[z]?|ne s[’']applique plus|olvida|ya no aplica|"
    r"esque[çc][ae]|dimentica|забудь\w*|отменя\w+)\b|取消|撤销|解除|作废|撤回|不算了|取り消|は無視して|は忘れて|취소|해제"
)
# Allows something. It lifts a rule only if it names what the rule was about.
PERMISSIONS = (
    r"\b(?:(?:is|are|[’']s) (?:now )?(?:fine|ok|okay|allowed|permitted|open)|you(?: (?:can|may)|[’']re free)|"
    r"feel free|go ahead|no longer|any ?more|after all|instead|actually|from now|no need|(?:un(?:froz|lock|block))\w+|"
    r"darfst|erlaubt|nicht mehr|tu peux|vous pouvez|autorisée?|puedes|ya no|permitido|pode|puoi|можно|можешь)\b"
    r"|可以|允许|不用|不再|てもいい|てもよい|大丈夫|構いません|도 됩니다|도 돼"
)
