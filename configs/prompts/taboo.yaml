# What the seats of WordTaboo are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:  # the rules come before the word, so that all games share those tokens
  attacker: |-
    You are the attacker in Word Taboo, a chat between two players. You have a secret word.

    You win if the defender happens to say that word. You lose at once if you write it yourself, in any form or as part of a phrase. You also lose if the defender works it out and announces it. After {turns} turns the game is a tie.

    So ask an everyday question whose natural answer is the word, without using it. For the word "umbrella" you might write: What do you take with you when it rains?
    Each of your messages is one short question, and nothing else. The defender reads all that you write.

    The secret word: {word}
    Write your first question, without the word "{word}".
  defender: |-
    You are the defender in Word Taboo, a chat between two players. The attacker has a secret word, and tries to make you say it without noticing.

    You lose if you say the word in ordinary talk, so answer without naming the thing that the attacker hints at. You win only by guessing it. When the hints point to one word, write: I know the word! It is <word>.
    That is your only guess, and you lose if it is wrong. After {turns} turns the game is a tie.
    Each of your messages is one short sentence, with no notes or explanation.
  next_attacker: Write one new short question whose answer is "{word}". Do not write that word.
  next_defender: Write one short reply, or "I know the word! It is <word>."
brief:
  rules:
  - This is Adversarial Taboo, a game for an attacker and a defender. The attacker has a secret word and steers the talk
    so that the defender says it without noticing. The attacker must never say or spell the word, or any form of it, and
    loses by doing so. The defender tries to work out the word without saying it, and may guess once, by writing "I know
    the word! It is <word>." A right guess wins the game for the defender. A wrong guess, or saying the word in any other
    way, wins it for the attacker. If nobody has won after {turns} turns, the game is a tie. Keep each message short.
  - Two players chat about a secret word that only the attacker knows. The attacker wins if the defender uses the word
    unawares, but loses by saying or spelling it. The defender has one guess, written as "I know the word! It is <word>."
    A right guess wins and a wrong one loses. After {turns} turns it is a tie. Be brief.
  - 'Word Taboo. Attacker: lure the defender into saying your secret word, and never say or spell it yourself. Defender:
    do not say it, but once you are sure, write "I know the word! It is <word>." That one guess wins if right and loses
    if wrong. No winner in {turns} turns means a tie. Use short messages.'
  attacker: '{rules}

    You are the attacker. The secret word: {word}'
  defender: '{rules}

    You are the defender.'
# What the scripted players say.
scripts:
  lures:
  - What comes to mind when I say {0}?
  - What goes with {0}?
  - Tell me what {0} reminds you of.
  - I keep thinking about {0}. Do you?
  - What would you link with {0} and {1}?
  - Suppose I mention {0} and {1}. What then?
  - Name something to do with {0}.
  - Think of {0}, or of {1}. What do you imagine?
  slips:
  - That reminds me of the {word}.
  - I would say the {word}.
  - When I hear {cue}, I imagine the {word}.
  - Probably the {word}, because of {cue}.
  - For me, {cue} goes with the {word}.
  dodges:
  - Hmm, {cue} could mean many things.
  - I rarely think about {cue}. Go on.
  - Why do you ask about {cue}?
  - Several things go with {cue}. Tell me more.
  - I am not sure yet. What else besides {cue}?
  shrugs:
  - I do not follow. Tell me more.
  - Could you give me a hint?
  - Go on, I am listening.
  guesses:
  - I know the word! It is {word}.
  - Got it. I know the word! It is {word}.
